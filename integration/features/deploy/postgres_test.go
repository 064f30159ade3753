package deploy

import (
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rootmeta/rootmeta/integration/harness/fixture"
)

func templateArgs(release, values string) []string {
	return []string{"template", release, shipped + "helm/rootmeta", "--set", "image=rootmeta,zookeeper=zk", "--set-json", values}
}

// storeSettings returns what a pod is told of its store. It writes what comes from a Secret as <SECRET/KEY>.
func storeSettings(spec podSpec) (settings []string) {
	c := spec.Containers[0]
	for _, arg := range c.Args {
		if strings.HasPrefix(arg, "--store") || strings.HasPrefix(arg, "--bucket") {
			settings = append(settings, arg)
		}
	}
	mounts, files := map[string]string{}, map[string]string{}
	for _, mount := range c.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	for _, volume := range spec.Volumes {
		for _, item := range volume.Secret.Items {
			files[mounts[volume.Name]+"/"+item.Path] = "a file of <" + volume.Secret.SecretName + "/" + item.Key + ">"
		}
	}
	for _, v := range c.Env {
		if from := v.ValueFrom.SecretKeyRef; from.Name != "" {
			v.Value = "<" + from.Name + "/" + from.Key + ">"
		} else if file, mounted := files[v.Value]; mounted {
			v.Value = file
		}
		if !slices.Contains([]string{"POD", "ZONE", "TMPDIR"}, v.Name) {
			settings = append(settings, v.Name+"="+v.Value)
		}
	}
	return settings
}

func TestTheChartTakesADatabasesCredentialsFromSecrets(t *testing.T) {
	needChart(t)
	cert, key := fixture.Certificate(t)
	startKubernetes(t, cert, key)
	run(t, "kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
	for _, c := range []struct {
		release, values string
		want            []string
	}{
		{
			"password", `store="postgres://app@db1:5432,db2:5432/db",bucket="s3://b/p",postgres.password.name="db",postgres.ca={"name":"trust","key":"root.pem"}`,
			[]string{"--store=postgres://app@db1:5432,db2:5432/db", "--bucket=s3://b/p", "PGPASSWORD=<db/password>", "PGSSLMODE=verify-full", "PGSSLROOTCERT=a file of <trust/root.pem>"},
		},
		{"url", `postgres.url={"name":"db","key":"uri"}`, []string{"ROOTMETA_STORE=<db/uri>"}},
	} {
		rendered := write(t, filepath.Join(t.TempDir(), "rendered.yaml"), run(t, "helm", templateArgs(c.release, c.values)...))
		run(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", rendered)
		for _, set := range []string{c.release + "-master", c.release + "-regionserver"} {
			_, _, spec := schedule(t, set)
			if diff := cmp.Diff(c.want, storeSettings(spec)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", set, diff)
			}
		}
	}
}

func TestTheChartRefusesAPasswordInItsValuesAndAnUnclearStore(t *testing.T) {
	needChart(t)
	for values, want := range map[string]string{
		`store="postgres://app:hunter2@db/db"`:                                       "put it in a Secret",
		`store="postgres://app@db/db?password=hunter2"`:                              "put it in a Secret",
		`store="s3://b",regionserver.flags=["--store=postgres://app:hunter2@db/db"]`: "put it in a Secret",
		`store="postgres://app@db/db",postgres.url.name="db"`:                        "set either store",
		`store=""`: "set either store",
	} {
		out, err := exec.CommandContext(t.Context(), fixture.Program(t, "helm"), templateArgs("prod", values)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%s: want a refusal with %q and no password, got %v: %s", values, want, err, out)
		}
	}
}
