package cli

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func objectCommand(p *program) *cobra.Command {
	return parentCommand("object", "Look at one object, or mend it, with none of its methods",
		showObjectCommand(p), setEntryCommand(p), deleteEntryCommand(p), clearObjectCommand(p), resumeObjectCommand(p))
}

// An objectAction is the work of a command on one object. It gets the arguments that follow TABLE and KEY.
type objectAction func(ctx context.Context, table *session.Table, key string, args []string) error

func (p *program) onObject(cmd *cobra.Command, run objectAction) *cobra.Command {
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseObjectKey(args[0], args[1])
		if err != nil {
			return err
		}
		return run(ctx, c.Session().Table(args[0]), key, args[2:])
	})
}

type entryRecord struct {
	Entry   string `json:"entry"`
	Value   string `json:"value"`
	Binary  []byte `json:"binary,omitempty"` // the value, if it is not UTF-8
	Version uint64 `json:"version"`
}

type alarmRecord struct {
	Alarm string `json:"alarm"`
}

type parkingRecord struct {
	Parked bool   `json:"parked"`
	Method string `json:"method,omitempty"`
	Until  string `json:"until,omitempty"`
}

func showObjectCommand(p *program) *cobra.Command {
	return p.onObject(&cobra.Command{
		Use:        "show TABLE KEY",
		Short:      "Show an object's entries, alarm, timers and messages, and whether it is parked",
		Example:    "  rootmeta object show account alice",
		SuggestFor: []string{"get", "inspect"},
	}, func(ctx context.Context, table *session.Table, key string, _ []string) error {
		parked, err := table.Parkings(ctx, key) // It comes first, as it refuses a table of plain rows.
		if err != nil {
			return err
		}
		keys := region.Range{Start: key, End: key + "\x00"}
		for _, printPart := range []func(context.Context, *output, *session.Table, region.Range) error{printEntries, printAlarm, printMessages} {
			if err := printPart(ctx, p.out, table, keys); err != nil {
				return err
			}
		}
		for _, parking := range parked {
			r := parkingRecord{true, parking.GetMethod(), timestamp(time.UnixMicro(parking.GetUntil()))}
			p.out.encode(r)
			p.out.sentence("method %s is parked until %s", r.Method, r.Until)
		}
		if len(parked) == 0 {
			return p.out.say(parkingRecord{}, "it is not parked")
		}
		return p.out.err
	})
}

func printEntries(ctx context.Context, out *output, table *session.Table, keys region.Range) error {
	out.table("ENTRY", "VALUE")
	none := true
	err := printEach(out, table.Scan(ctx, session.Scan{Keys: keys, Hold: true}), func(row *wire.Row) {
		r := entryRecord{Version: row.GetVersion()}
		for _, c := range row.GetColumns() {
			if c.GetName() == "entry" {
				r.Entry = region.Escape(string(c.GetValue()))
			} else if r.Value = string(c.GetValue()); !utf8.ValidString(r.Value) {
				r.Value, r.Binary = region.Escape(r.Value), c.GetValue()
			}
		}
		none = false
		out.row(r, r.Entry, r.Value)
	})
	if err == nil && none {
		out.sentence("it has no entries")
	}
	return err
}

// printAlarm reads just the first of the object's rows, which is the alarm if there is one.
func printAlarm(ctx context.Context, out *output, table *session.Table, keys region.Range) error {
	return printEach(out, table.Scan(ctx, session.Scan{Keys: keys, Show: wire.ScanRequest_SHOW_STORED, Limit: 1}), func(row *wire.Row) {
		if _, part, _ := objectrow.Split(string(row.GetKey())); part == objectrow.Alarm && len(row.GetColumns()) == 1 {
			micros, _ := objectrow.CutTime(string(row.GetColumns()[0].GetValue()))
			r := alarmRecord{timestamp(time.UnixMicro(micros))}
			out.encode(r)
			out.sentence("its alarm is set for %s", r.Alarm)
		}
	})
}

func printMessages(ctx context.Context, out *output, table *session.Table, keys region.Range) error {
	out.writePage()
	out.widths = nil // They are those of the entries.
	return listMessages(ctx, out, table, session.Scan{Keys: keys, Show: wire.ScanRequest_SHOW_MESSAGES})
}

type mendedEntryRecord struct {
	Object  string `json:"object"`
	Entry   string `json:"entry"`
	Changed bool   `json:"changed"`
}

type mendedObjectRecord struct {
	Object  string   `json:"object"`
	Methods []string `json:"methods,omitempty"`
	Changed bool     `json:"changed"`
}

func setEntryCommand(p *program) *cobra.Command {
	return p.onObject(&cobra.Command{
		Use:   "set TABLE KEY ENTRY VALUE",
		Short: "Write one entry of an object",
		Long: `Write one entry of an object, in its turn. VALUE is taken literally: a typed entry needs JSON, as
` + "`rootmeta object show`" + ` prints it. Put -- before a value that begins with a hyphen.`,
		Example: `  rootmeta object set account alice balance 120
  rootmeta object set account alice name '"Alice"'`,
		SuggestFor: []string{"put"},
	}, func(ctx context.Context, table *session.Table, key string, args []string) error {
		entry, err := region.Unescape(args[0])
		if err != nil {
			return err
		}
		set := &wire.MendRequest_Entry{Entry: []byte(entry), Value: []byte(args[1])}
		err = table.Mend(ctx, key, &wire.MendRequest{Action: &wire.MendRequest_Set{Set: set}})
		r := mendedEntryRecord{region.Escape(key), region.Escape(entry), true}
		return p.out.conclude(r, err, "set %s of %s", r.Entry, r.Object)
	})
}

func deleteEntryCommand(p *program) *cobra.Command {
	return p.onObject(&cobra.Command{
		Use:        "delete TABLE KEY ENTRY",
		Short:      "Remove one entry of an object",
		Example:    "  rootmeta object delete account alice nickname",
		SuggestFor: []string{"rm", "remove"},
	}, func(ctx context.Context, table *session.Table, key string, args []string) error {
		entry, err := region.Unescape(args[0])
		if err != nil {
			return err
		}
		err = table.Mend(ctx, key, &wire.MendRequest{Action: &wire.MendRequest_Delete{Delete: &wire.MendRequest_Entry{Entry: []byte(entry)}}})
		r := mendedEntryRecord{region.Escape(key), region.Escape(entry), true}
		return p.out.conclude(r, err, "deleted %s of %s", r.Entry, r.Object)
	})
}

func clearObjectCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clear TABLE KEY --yes",
		Short: "Remove an object's entries, alarm and timers, and erase its earlier replies",
		Long: `Remove an object's entries, alarm and timers, and erase its earlier replies, as a method's Clear does.
Its messages and tasks stay; see ` + "`rootmeta messages discard`.",
		Example:    "  rootmeta object clear account alice --yes",
		SuggestFor: []string{"erase", "drop"},
	}
	yes := cmd.Flags().Bool("yes", false, "confirm that they are to be removed")
	return p.onObject(cmd, func(ctx context.Context, table *session.Table, key string, _ []string) error {
		r := mendedObjectRecord{Object: region.Escape(key), Changed: true}
		if !*yes {
			return cmp.Or(method.CheckObjectKey(key), misuse(cmd, "this would erase object %.64s of %s for good; add --yes", r.Object, table.Name))
		}
		err := table.Mend(ctx, key, &wire.MendRequest{Action: &wire.MendRequest_Clear{Clear: &wire.MendRequest_Whole{}}})
		return p.out.conclude(r, err, "cleared %s", r.Object)
	})
}

func resumeObjectCommand(p *program) *cobra.Command {
	return p.onObject(&cobra.Command{
		Use:   "resume TABLE KEY",
		Short: "Let an object's parked methods run again",
		Long: `End the parking of an object's methods. Mend the cause first: a method that still ends its
process takes another server with it, and is parked again.`,
		Example:    "  rootmeta object resume account alice",
		SuggestFor: []string{"unpark"},
	}, func(ctx context.Context, table *session.Table, key string, _ []string) error {
		ended, err := table.Resume(ctx, key)
		r := mendedObjectRecord{Object: region.Escape(key), Changed: len(ended) > 0}
		if !r.Changed {
			return p.out.conclude(r, err, "%s is not parked", r.Object)
		}
		for _, parking := range ended {
			r.Methods = append(r.Methods, parking.GetMethod())
		}
		return p.out.conclude(r, err, "resumed %s of %s", strings.Join(r.Methods, ", "), r.Object)
	})
}
