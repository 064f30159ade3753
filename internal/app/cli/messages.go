package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/method"
	"github.com/rootmeta/rootmeta/internal/method/objectrow"
	"github.com/rootmeta/rootmeta/internal/session"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

type messageRecord struct {
	Object   string          `json:"object"`
	ID       uint64          `json:"id"`
	Kind     string          `json:"kind"`
	State    string          `json:"state"`
	To       string          `json:"to,omitempty"` // A task has no receiver.
	Method   string          `json:"method"`
	Due      string          `json:"due,omitempty"`
	AgeMS    int64           `json:"age_ms"`
	Attempts uint32          `json:"attempts"`
	Error    string          `json:"error,omitempty"`
	Name     string          `json:"name,omitempty"`
	From     string          `json:"from,omitempty"`
	Argument json.RawMessage `json:"argument,omitempty"`
}

func messageRecordOf(m method.Posted, now time.Time) messageRecord {
	address := func(table string, key []byte) string { return table + "/" + region.Escape(string(key)) }
	object, _, _ := objectrow.Split(m.Row)
	r := messageRecord{
		Object: region.Escape(object), ID: m.Number, Kind: either(m.Part == objectrow.Timer, "timer", "message"), State: "failed",
		To: address(m.GetTable(), m.GetKey()), Method: m.GetMethod(), AgeMS: max(now.UnixMicro()-m.GetSince(), 0) / 1000,
		Attempts: m.GetAttempts(), Error: m.GetError(), Name: region.Escape(string(m.GetName())), Argument: m.GetArgument(),
	}
	if m.GetTaskId() != "" {
		r.Kind, r.To = "task", ""
	}
	if m.Part != objectrow.Failed {
		r.State, r.Due = "pending", timestamp(time.UnixMicro(max(m.Due, m.GetSince())))
	}
	if m.GetFromTable() != "" {
		r.From = address(m.GetFromTable(), m.GetFromKey())
	}
	return r
}

func messagesCommand(p *program) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "messages TABLE [KEY]",
		Short: "List, retry or discard the messages, timers and tasks of objects",
		Long: `List the messages, timers and tasks that are pending or have failed, in a table or in one object.
One that is pending is kept by its sender. One whose method has failed is kept by its receiver.
For a table that is named retry or discard, write default:retry or default:discard.`,
		Example: `  rootmeta messages account --failed
  rootmeta messages account alice --json`,
		SuggestFor: []string{"timers", "tasks"},
	}
	failed := cmd.Flags().Bool("failed", false, "only those that have failed, and wait for an operator")
	cmd.AddCommand(retryMessageCommand(p), discardMessageCommand(p))
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		scan := session.Scan{Show: wire.ScanRequest_SHOW_MESSAGES}
		if *failed {
			scan.Show = wire.ScanRequest_SHOW_FAILED_MESSAGES
		}
		if len(args) > 1 {
			key, err := parseObjectKey(args[0], args[1])
			if err != nil {
				return err
			}
			if _, err := c.Table(args[0]).Locate(ctx, key); err != nil { // A scan passes over a key that is outside a view.
				return err
			}
			scan.Keys = region.Range{Start: key, End: key + "\x00"}
		}
		return listMessages(ctx, p.out, c.Session().Table(args[0]), scan)
	})
}

func listMessages(ctx context.Context, out *output, table *session.Table, scan session.Scan) error {
	out.table("OBJECT", "ID", "KIND", "STATE", "TO", "METHOD", "DUE", "AGE", "ATTEMPTS", "NAME", "FROM", "ARGUMENT", "ERROR")
	for row, err := range table.Scan(ctx, scan) {
		if err != nil {
			return err
		}
		m, err := method.DecodeRow(row)
		if err != nil {
			return err
		}
		printMessage(out, messageRecordOf(m, time.Now()))
		if out.err != nil {
			break
		}
	}
	return out.err
}

func printMessage(out *output, r messageRecord) {
	const shownRunes = 60 // JSON has all of the argument.
	argument := fmt.Sprintf("%.*s", shownRunes, r.Argument)
	if len(argument) < len(r.Argument) {
		argument += "…"
	}
	age := (time.Duration(r.AgeMS) * time.Millisecond).Truncate(time.Second)
	out.row(r, r.Object, number(r.ID), r.Kind, r.State, r.To, r.Method, r.Due, age.String(), number(uint64(r.Attempts)), r.Name, r.From, argument, r.Error)
}

func parseObjectKey(table, text string) (string, error) {
	if text == "" {
		return "", invalid("the key of an object cannot be empty")
	}
	return parseRowKey(table, text)
}

type mendedRecord struct {
	Object  string `json:"object"`
	ID      uint64 `json:"id"`
	Changed bool   `json:"changed"`
}

func retryMessageCommand(p *program) *cobra.Command {
	return p.onMessage(&cobra.Command{
		Use:   "retry TABLE KEY ID",
		Short: "Send a failed message again, or end the pause of one that is pending",
		Long: `Send a failed message, timer or task again, under a new id, or end the pause of one that is pending.
No timer fires before its time. KEY and ID are the first two columns of ` + "`rootmeta messages`.",
		Example: "  rootmeta messages retry account alice 1042",
	}, "retried", func(m *wire.MendRequest_Posted) *wire.MendRequest {
		return &wire.MendRequest{Action: &wire.MendRequest_Retry{Retry: m}}
	})
}

func discardMessageCommand(p *program) *cobra.Command {
	return p.onMessage(&cobra.Command{
		Use:   "discard TABLE KEY ID",
		Short: "Remove a message, a timer or a task for good",
		Long: `Remove a message, a timer or a task for good. One that is on its way may still take effect.
KEY and ID are the first two columns of ` + "`rootmeta messages`.",
		Example: "  rootmeta messages discard account alice 1042",
	}, "discarded", func(m *wire.MendRequest_Posted) *wire.MendRequest {
		return &wire.MendRequest{Action: &wire.MendRequest_Discard{Discard: m}}
	})
}

// onMessage completes a command that acts on one message.
func (p *program) onMessage(cmd *cobra.Command, did string, request func(*wire.MendRequest_Posted) *wire.MendRequest) *cobra.Command {
	return p.connected(cmd, func(ctx context.Context, c *client.Client, args []string) error {
		key, err := parseObjectKey(args[0], args[1])
		if err != nil {
			return err
		}
		id, err := strconv.ParseUint(args[2], 10, 64)
		if err != nil {
			return invalid("bad ID %.48q; it is a number that `rootmeta messages` lists", args[2])
		}
		err = c.Session().Table(args[0]).Mend(ctx, key, request(&wire.MendRequest_Posted{Id: id}))
		return p.out.conclude(mendedRecord{region.Escape(key), id, true}, err, "%s message %d of %s", did, id, region.Escape(key))
	})
}
