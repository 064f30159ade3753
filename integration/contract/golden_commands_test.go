package contract

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rootmeta/rootmeta/internal/app/cli"
)

var (
	flagLine    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?( \(default "[^"]*"\))?$`)
	commandLine = regexp.MustCompile(`(?m)^  ([a-z-]+) `)
)

// commandRecord reads the help of every command. Of the defaults it keeps the names and addresses;
// the numbers are tuning.
func commandRecord(t *testing.T) []string { return describeCommand(t) }

func describeCommand(t *testing.T, path ...string) (lines []string) {
	var help strings.Builder
	env := cli.Environment{Stdout: &help, Stderr: &help, Getenv: func(string) string { return "" }}
	if cli.Run(t.Context(), append(slices.Clone(path), "--help"), env) != 0 {
		t.Fatal(&help)
	}
	name := strings.TrimSpace("rootmeta " + strings.Join(path, " "))
	_, text, _ := strings.Cut(help.String(), "Usage:\n")
	usage, text, _ := strings.Cut(text, "\n")
	args := slices.Clone(path)
	for i, operand := range strings.Fields(usage)[1+len(path):] {
		if operand == "[flags]" || operand == "[command]" || strings.HasPrefix(strings.TrimPrefix(operand, "["), "--") {
			break
		}
		if lines = append(lines, fmt.Sprintf("%s: takes argument %d", name, i+1)); strings.Contains(operand, "...") {
			lines = append(lines, fmt.Sprintf("%s: takes argument %d repeatedly", name, i+1))
		}
		if operand[0] != '[' {
			args = append(args, "x")
		}
	}
	lines = append(lines, fmt.Sprintf("%s: required arguments: %d", name, len(args)-len(path)))
	for _, section := range strings.Split(text, "\n\n") {
		switch title, body, _ := strings.Cut(strings.TrimLeft(section, "\n"), ":\n"); title {
		case "Examples", "Global Flags", "Aliases":
		case "Flags":
			for _, m := range flagLine.FindAllStringSubmatch(body, -1) {
				if m[3] != "" {
					m[3] = " VALUE"
				}
				if m[2] != "--help" {
					lines = append(lines, strings.TrimSpace(name+": "+m[2]+m[3]+m[4]+" "+m[1]))
				}
			}
		default:
			for _, m := range commandLine.FindAllStringSubmatch(body, -1) {
				if m[1] != "help" {
					lines = append(lines, describeCommand(t, append(slices.Clone(path), m[1])...)...)
				}
			}
		}
	}
	// No flag that is a switch takes this value, so the command ends once it has read its variables.
	env.Getenv = func(variable string) string {
		if variable != "ROOTMETA_HELP" {
			lines = append(lines, "variable "+variable)
		}
		return "?"
	}
	cli.Run(t.Context(), args, env)
	return lines
}
