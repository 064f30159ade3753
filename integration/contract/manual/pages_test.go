package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const top = "../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// pages returns the README, and then the rest.
func pages() []string {
	docs, _ := filepath.Glob(top + "/docs/*.md")
	return append([]string{top + "/README.md", top + "/CONTRIBUTING.md", top + "/CHANGELOG.md"}, docs...)
}

type block struct{ language, text string }

func (b block) isProgram() bool {
	return b.language == "go" && strings.HasPrefix(b.text, "package main\n")
}

func blocks(t *testing.T, page string) (found []block) {
	for _, match := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(read(t, page), -1) {
		found = append(found, block{match[1], match[2]})
	}
	return found
}

func TestLinksLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?ms)^```.*?^```$|`[^`\n]*`")
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range pages() {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(code.ReplaceAllString(read(t, page), ""), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			isHeading := func(line string) bool {
				title := strings.ToLower(strings.TrimLeft(line, "# "))
				return strings.HasPrefix(line, "#") && strings.ReplaceAll(punctuation.ReplaceAllString(title, ""), " ", "-") == link[2]
			}
			if link[2] != "" && !slices.ContainsFunc(strings.Split(read(t, target), "\n"), isHeading) {
				t.Errorf("%s: %s has no heading %s", page, target, link[2])
			}
		}
	}
}
