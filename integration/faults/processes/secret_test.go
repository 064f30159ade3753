package processes

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/region"
)

func TestTheSecretIsReplacedWithNoStopAndZooKeeperFollows(t *testing.T) {
	t.Parallel()
	f, file := newFleet(t, fixture.ZooKeeper(t)), filepath.Join(t.TempDir(), "secret")
	replace := func(lines string) {
		must(t, errors.Join(os.WriteFile(file+".new", []byte(lines), 0o600), os.Rename(file+".new", file)))
	}
	dial := func(token string) *client.Client {
		c, err := client.Dial(t.Context(), f.ZK, client.WithToken(token), client.WithTimeout(harness.Patience))
		must(t, err)
		t.Cleanup(func() { _ = c.Close() })
		return c
	}
	const was, now = "the first secret of this test", "the second secret of this test"
	replace(was)
	f.Flags = append(f.Flags, "--token-file", file)
	first := f.Start(1, 2)
	old := dial(was)
	fill(t, old)
	token, err := old.Admin().CreateUser(t.Context(), "app")
	must(t, err)
	_, err = old.Admin().Grant(t.Context(), "app", client.Grant{Right: "write", Scope: "t"})
	must(t, err)
	app := dial(token)
	for step, lines := range []string{was + "\n" + now, now + "\n" + was, now} {
		replace(lines)
		for _, p := range first {
			harness.Eventually(t, "a reload", func() bool {
				write(t, app, "during")
				return strings.Count(p.Log(), "reloaded the token file") > step
			})
		}
	}
	if _, err := old.Table("t").Get(t.Context(), "0"); !errors.Is(err, region.ErrDenied) {
		t.Errorf("the old secret gets %v", err)
	}
	f.Start(1, 1) // These have never known the old one.
	for _, p := range first {
		p.Kill()
	}
	write(t, app, "after")
	expectSound(t, dial(now))
}

// A supervisor takes status 2 for a wrong setting, and does not restart.
func TestACrashDoesNotLookLikeBadInput(t *testing.T) {
	t.Parallel()
	f := newFleet(t, fixture.ZooKeeper(t))
	f.Flags = append(f.Flags, "--session-timeout", "5m")
	p := f.Start(1, 1)[0]
	if !strings.Contains(p.Log(), "granted another session timeout") {
		t.Error("nothing is said of the session timeout")
	}
	if p.Signal(syscall.SIGQUIT); p.Wait() != -1 || !p.Exited() {
		t.Errorf("the server exited %d, and not by a signal", p.Wait())
	}
}
