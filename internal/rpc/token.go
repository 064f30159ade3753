package rpc

import (
	"strings"

	"github.com/rootmeta/rootmeta/region"
)

const maxTokenBytes = 4 << 10

// LoadToken reads a token from a file, without the white space around it. Its errors never quote the file's text.
func LoadToken(file string) (string, error) {
	data, err := readCredential("--token-file", file)
	if err != nil {
		return "", err
	}
	switch token := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF")); {
	case token == "":
		return "", region.Errorf(region.ErrInvalid, "--token-file %s is empty", region.Escape(file))
	case len(token) > maxTokenBytes:
		return "", region.Errorf(region.ErrInvalid, "the token in %s has %d bytes; the limit is %d", region.Escape(file), len(token), maxTokenBytes)
	case strings.ContainsFunc(token, func(c rune) bool { return c < ' ' || c > '~' }):
		return "", region.Errorf(region.ErrInvalid, "the token in %s is not one line of printable ASCII", region.Escape(file))
	default:
		return token, nil
	}
}
