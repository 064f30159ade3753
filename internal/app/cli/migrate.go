package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/internal/app/ingest"
	"github.com/rootmeta/rootmeta/region"
)

type migrationRecord struct {
	Table       string   `json:"table"`
	Changed     bool     `json:"changed"`
	DataVersion uint64   `json:"data_version"`
	MigratedAt  string   `json:"migrated_at"`
	Hash        string   `json:"migrated_hash"`
	File        string   `json:"file"`
	FileState   string   `json:"file_state"`
	Rows        int      `json:"rows"`
	Member      string   `json:"member,omitempty"`
	LeftOut     []string `json:"left_out,omitempty"`
}

func migrationRecordOf(m ingest.Migration, file string) migrationRecord {
	return migrationRecord{
		Table: m.Table.Name, Changed: m.Changed, DataVersion: m.Table.DataVersion, MigratedAt: timestamp(m.Table.MigratedAt), Hash: m.Table.MigratedHash,
		File: file, FileState: string(m.File), Rows: m.Entries, Member: m.Member, LeftOut: m.LeftOut,
	}
}

func (r migrationRecord) String() string {
	const maxNamed = 16
	if !r.Changed {
		return fmt.Sprintf("%s was already migrated at %s; nothing was changed", r.Table, r.MigratedAt) + map[ingest.FileState]string{
			ingest.FileChanged: ", though " + r.File + " has changed since",
			ingest.FileMissing: ", and " + r.File + " is not there",
		}[ingest.FileState(r.FileState)]
	}
	text := fmt.Sprintf("migrated %s from %s to %s", counted(uint64(r.Rows), "row"), either(r.Member == "", r.File, r.Member+" of "+r.File), r.Table)
	if n := len(r.LeftOut); n > 0 {
		text += "; left out: " + strings.Join(r.LeftOut[:min(n, maxNamed)], ", ") + either(n > maxNamed, fmt.Sprintf(" and %d more", n-maxNamed), "")
	}
	return text
}

func migrateCommand(p *program) *cobra.Command {
	var member string
	cmd := p.connected(&cobra.Command{
		Use:   "migrate TABLE FILE",
		Short: "Move a JSON metadata file into a table, once",
		Long: `Write each entry of a JSON object as a row, in the column json, over any rows that the table has.
Then read them back, and set the table's data_version to 1. It is all or nothing, and a later run
changes nothing. The table is created if need be. The file is only read.

Leave --entries out for RocketMQ's offsetTable, subscriptionGroupTable or topicConfigTable.`,
		Example:     "  rootmeta migrate topics store/config/topics.json",
		Annotations: map[string]string{namesNewTable: "yes"},
	}, func(ctx context.Context, c *client.Client, args []string) error {
		bar := p.newProgress("migrate")
		defer bar.clear()
		m, err := ingest.Migrate(ctx, c, args[0], args[1], member, bar.show)
		record := migrationRecordOf(m, args[1])
		return p.out.conclude(record, err, "%v", record)
	})
	cmd.Flags().StringVar(&member, "entries", "", "the `MEMBER` that holds the entries; . is the file's own object")
	return cmd
}

// migrateAtStart runs the migrations of a server's --migrate flags, which [server.check] has passed.
// The cluster may still be coming up, so it waits for as long as that takes.
func migrateAtStart(ctx context.Context, c *client.Client, pairs []string, log *slog.Logger) error {
	for len(pairs) > 0 {
		table, file, _ := strings.Cut(pairs[0], "=")
		switch m, err := ingest.Migrate(ctx, c, table, file, "", nil); {
		case err == nil:
			log.Info(migrationRecordOf(m, file).String(), "table", table)
			pairs = pairs[1:]
		case ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) && (errors.Is(err, region.ErrUnavailable) || errors.Is(err, region.ErrUnknownOutcome)):
			log.Warn("still waiting to migrate", "table", table, "error", err)
		default:
			return err
		}
	}
	return nil
}
