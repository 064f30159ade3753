package cli

import "regexp"

var (
	// afterUser finds what follows the first colon of a database's address. A message may have cut that short of its @.
	afterUser = regexp.MustCompile(`(?i)(postgres\w*:/+[^\s/:@\[]*:)(\S*[^\s";:,])`)
	// noPassword is what follows that colon in a store's own name, and in advice on how to write one.
	noPassword        = regexp.MustCompile(`^(\d+/[^@]*$|PASSWORD@)`)
	passwordParameter = regexp.MustCompile(`([?&]password=)\S*[^\s";:,]`)
)

// withoutPasswords is for messages, which quote what was typed. A database's URL may have been typed in any wrong place.
func withoutPasswords(message string) string {
	message = passwordParameter.ReplaceAllString(message, "$1…")
	return afterUser.ReplaceAllStringFunc(message, func(url string) string {
		parts := afterUser.FindStringSubmatch(url)
		if noPassword.MatchString(parts[2]) {
			return url
		}
		return parts[1] + "…"
	})
}
