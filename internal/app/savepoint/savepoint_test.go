package savepoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/internal/app/node"
	"github.com/rootmeta/rootmeta/internal/store/location"
	"github.com/rootmeta/rootmeta/internal/wire"
	"github.com/rootmeta/rootmeta/region"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saved starts a cluster with a table t of 100 regions, of which two have rows, and saves it.
func saved(t *testing.T, where string) (c *client.Client, data string, s *Savepoint) {
	ctx, data := t.Context(), t.TempDir()
	n, err := node.StartStandalone(ctx, node.Config{Data: data, Listen: "127.0.0.1:0", Servers: 1})
	must(t, err)
	t.Cleanup(func() { _ = n.Shutdown(ctx) })
	c, err = client.Dial(ctx, n.Address())
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must(t, c.Admin().CreateTable(ctx, "t", client.TableSpec{Regions: 100}))
	_, err = c.Table("t").Write(ctx, []client.Mutation{{Key: "0", Columns: map[string]string{"v": "\xFF"}}, {Key: "z", Columns: map[string]string{"v": ""}}})
	must(t, err)
	contents, err := Select(ctx, c, nil)
	must(t, err)
	to, err := location.Open(ctx, where)
	must(t, err)
	_, err = Create(ctx, c, contents, to, nil)
	must(t, err)
	s, err = Open(ctx, where)
	must(t, err)
	return c, data, s
}

func restoreCopy(t *testing.T, c *client.Client, s *Savepoint) *Plan {
	plan, err := Prepare(t.Context(), c, s, Options{Choices: []Choice{{"t", "copy"}}}, nil)
	must(t, err)
	must(t, plan.Restore(t.Context(), nil))
	rows := map[string][]client.Row{}
	for _, name := range []string{"t", "copy"} {
		for row, err := range c.Table(name).Scan(t.Context(), region.Range{}) {
			must(t, err)
			rows[name] = append(rows[name], row)
		}
	}
	if diff := cmp.Diff(rows["t"], rows["copy"]); diff != "" {
		t.Error(diff)
	}
	return plan
}

func TestASavepointGoesToS3AndBack(t *testing.T) {
	_, bucket := fixture.MinIO(t)
	c, _, s := saved(t, "s3://"+bucket+"/monday")
	restoreCopy(t, c, s)
}

func TestARestoreRaisesTheEpochAndGivesEmptyRegionsNoFiles(t *testing.T) {
	c, data, s := saved(t, t.TempDir())
	s.Epoch = 1 << 40
	plan := restoreCopy(t, c, s)
	shards, err := os.ReadDir(filepath.Join(data, "store", "shards", plan.Tables[0].UID))
	must(t, err)
	if files := s.Tables[0].Size().Files; files != 2 || len(shards) != 2 || plan.Tables[0].Regions() != 100 {
		t.Errorf("%d regions have %d chunks and %d shards; want 100, 2 and 2", plan.Tables[0].Regions(), files, len(shards))
	}
	if route, err := c.Table("copy").Locate(t.Context(), "0"); err != nil || route.Epoch <= s.Epoch {
		t.Errorf("the route is %v, %v; want an epoch above %d", route, err, s.Epoch)
	}
}

func TestABadChunkIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	c, _, s := saved(t, dir)
	name := s.Tables[0].Path(s.Tables[0].Regions[0].Chunks[0])
	path, outside := filepath.Join(dir, name), filepath.Join(t.TempDir(), "chunk")
	good, err := os.ReadFile(path)
	must(t, errors.Join(err, os.WriteFile(outside, good, 0o600)))
	for fault, spoil := range map[string]func() error{
		"missing":    func() error { return nil },
		"cut short":  func() error { return os.WriteFile(path, good[1:], 0o600) },
		"changed":    func() error { return os.WriteFile(path, []byte(strings.Replace(string(good), "\xFF", "x", 1)), 0o600) },
		"linked out": func() error { return os.Symlink(outside, path) },
	} {
		must(t, errors.Join(os.RemoveAll(path), spoil()))
		_, err := Prepare(t.Context(), c, s, Options{Choices: []Choice{{"t", "copy"}}}, nil)
		for _, err := range []error{err, s.Verify(t.Context(), nil)} {
			if !errors.Is(err, region.ErrInvalid) || !strings.Contains(err.Error(), name) {
				t.Errorf("a chunk that is %s: %v", fault, err)
			}
		}
	}
}

func TestARowThatARestoreWouldRefuseIsNotSound(t *testing.T) {
	row := func(columns, nameBytes int) *wire.Row {
		row := &wire.Row{Key: []byte("k"), Version: 1}
		for i := range columns {
			row.Columns = append(row.Columns, &wire.Column{Name: fmt.Sprintf("%0*d", nameBytes, i)})
		}
		return row
	}
	got := []bool{sound(row(16_384, 5)), sound(row(16_385, 5)), sound(row(1, 1024)), sound(row(1, 1025))}
	if diff := cmp.Diff([]bool{true, false, true, false}, got); diff != "" {
		t.Error(diff)
	}
}

func body(chunk string) string {
	return fmt.Sprintf(`{"id":"a","tables":[{"table":"t","uid":"%024d","regions":[{"start":"","chunks":[{"name":%q,"rows":1,"bytes":9,"sha256":"%064d"}]},{"start":"\\xFF"}]}]}`, 0, chunk, 0)
}

func enveloped(format int, body string) []byte {
	return fmt.Appendf(nil, `{"format":%d,"sha256":%q,"savepoint":%s}`, format, hashOf([]byte(body)), body)
}

func TestMetadataThatCannotBeTrustedIsRefused(t *testing.T) {
	good := enveloped(1, body("a-1"))
	_, err := decode(good)
	must(t, err)
	for want, data := range map[string][]byte{
		"bad chunk name": enveloped(1, body("../../outside")),
		"is of format 4": enveloped(4, body("a-1")),
		"checksum":       []byte(strings.Replace(string(good), "a-1", "a-2", 1)),
		"is damaged":     good[:len(good)/2],
	} {
		if _, err := decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	f.Add(body("a-1"))
	f.Add(body("../x"))
	f.Add(string(enveloped(1, body("a-1"))))
	f.Fuzz(func(t *testing.T, text string) {
		for _, data := range [][]byte{[]byte(text), enveloped(1, text)} {
			m, err := decode(data)
			if err != nil {
				continue
			}
			for _, table := range m.Tables {
				for _, r := range table.Regions {
					for _, c := range r.Chunks {
						if filepath.Dir(filepath.Clean(table.Path(c))) != table.Dir() {
							t.Fatalf("%s is outside its table's directory", table.Path(c))
						}
					}
				}
			}
			if encoded, err := m.encode(); err == nil {
				again, err := decode(encoded)
				must(t, err)
				if diff := cmp.Diff(m, again, cmpopts.EquateEmpty()); diff != "" {
					t.Fatalf("written and read again (-was +is):\n%s", diff)
				}
			}
		}
	})
}
