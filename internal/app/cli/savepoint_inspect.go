package cli

import (
	"github.com/spf13/cobra"

	"github.com/rootmeta/rootmeta/internal/app/savepoint"
	"github.com/rootmeta/rootmeta/region"
)

type savedTableRecord struct {
	ID          string              `json:"id"`
	Time        string              `json:"time"`
	Table       string              `json:"table"`
	UID         string              `json:"uid"`
	Group       string              `json:"group"`
	DataVersion uint64              `json:"data_version"`
	Regions     int                 `json:"regions"`
	Rows        uint64              `json:"rows"`
	Bytes       uint64              `json:"bytes"`
	Files       []string            `json:"files"`
	Mapping     []savedRegionRecord `json:"mapping"` // the regions that have rows
}

type savedRegionRecord struct {
	Start string   `json:"start"`
	End   string   `json:"end"`
	Rows  uint64   `json:"rows"`
	Files []string `json:"files"`
}

func savedTableRecordOf(m *savepoint.Metadata, t *savepoint.Table) savedTableRecord {
	size := t.Size()
	record := savedTableRecord{m.ID, timestamp(m.Time), t.Name, t.UID, t.Group, t.DataVersion, len(t.Regions), size.Rows, size.Bytes, []string{}, []savedRegionRecord{}}
	for i, r := range t.Regions {
		files := t.Paths(r)
		record.Files = append(record.Files, files...)
		if keys := t.Range(i); len(r.Chunks) > 0 {
			record.Mapping = append(record.Mapping, savedRegionRecord{region.Escape(keys.Start), region.Escape(keys.End), r.Size().Rows, files})
		}
	}
	return record
}

func inspectSavepointCommand(p *program) *cobra.Command {
	var verify bool
	cmd := &cobra.Command{
		Use:     "inspect DIR",
		Short:   "Show what a savepoint holds, and in which files; it needs no cluster",
		Example: "  rootmeta savepoint inspect backups/monday --verify",
		Args:    asInUse,
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := savepoint.Open(cmd.Context(), args[0])
			if err == nil && verify {
				bar := p.newProgress("verifying rows")
				err = s.Verify(cmd.Context(), bar.show)
				bar.clear()
			}
			if err == nil {
				printSavepoint(p.out, s.Metadata, verify)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&verify, "verify", false, "read every chunk, and check it")
	return cmd
}

func printSavepoint(out *output, m *savepoint.Metadata, verified bool) {
	out.sentence("savepoint %s of %s%s", m.ID, timestamp(m.Time), either(verified, "; every chunk is sound", ""))
	out.table("TABLE", "UID", "REGIONS", "ROWS", "FILES")
	for _, t := range m.Tables {
		r := savedTableRecordOf(m, &t)
		out.row(r, r.Table, r.UID, number(uint64(r.Regions)), number(r.Rows), number(uint64(len(r.Files))))
		for _, mapped := range r.Mapping {
			keys, rows := orStart(mapped.Start)+" to "+orEnd(mapped.End), number(mapped.Rows)
			for _, file := range mapped.Files {
				out.cells("", "", keys, rows, file)
				keys, rows = "", ""
			}
		}
	}
	for _, v := range m.Views {
		out.cells(v.Name, v.UID, "a view of "+v.Base)
	}
	for _, omitted := range m.Omitted {
		out.sentence("it left out %s: %s", omitted.Table, omitted.Reason)
	}
	if !m.Consistent {
		out.sentence("it is not consistent: two regions may be of different instants")
	}
}
