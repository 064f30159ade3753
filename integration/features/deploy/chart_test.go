package deploy

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rootmeta/rootmeta/client"
	"github.com/rootmeta/rootmeta/integration/harness"
	"github.com/rootmeta/rootmeta/integration/harness/fixture"
	"github.com/rootmeta/rootmeta/integration/harness/fleet"
	"github.com/rootmeta/rootmeta/internal/rpc"
)

var chart = flag.Bool("chart", false, "check the Helm chart, which needs helm, kubectl, kube-apiserver and etcd")

const secret = "the secret of this test"

func needChart(t *testing.T) {
	if !*chart {
		t.Skip("it needs -chart, which `make dist` gives")
	}
}

func background(t *testing.T, program string, args ...string) {
	cmd := exec.CommandContext(t.Context(), fixture.Program(t, program), args...)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // It has been killed.
}

// startKubernetes runs an API server with no nodes, and points kubectl and helm at it.
func startKubernetes(t *testing.T, cert, key string) {
	dir, etcd, api := t.TempDir(), "http://"+fixture.FreeAddress(t), fixture.FreeAddress(t)
	host, port, err := net.SplitHostPort(api)
	must(t, err)
	background(t, "etcd", "--data-dir", dir+"/etcd", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+fixture.FreeAddress(t))
	background(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24", "--tls-cert-file", cert, "--tls-private-key-file", key,
		"--service-account-key-file", key, "--service-account-signing-key-file", key, "--service-account-issuer", "https://"+api,
		"--feature-gates", "PodTopologyLabelsAdmission=true", "--disable-admission-plugins", "ServiceAccount", "--token-auth-file", write(t, dir+"/tokens", []byte("token,admin,1,system:masters\n")))
	t.Setenv("KUBECONFIG", write(t, dir+"/config", fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "c",
		"clusters": [{"name": "c", "cluster": {"server": "https://%s", "certificate-authority": %q}}],
		"users": [{"name": "u", "user": {"token": "token"}}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]}`, api, cert)))
	t.Setenv("KUBECACHEDIR", dir+"/cache")
	harness.Eventually(t, "the API server", func() bool {
		return exec.CommandContext(t.Context(), fixture.Program(t, "kubectl"), "get", "namespace", "default").Run() == nil
	})
}

type probe struct{ HTTPGet struct{ Path, Scheme string } }

type variable struct {
	Name, Value string
	ValueFrom   struct{ SecretKeyRef struct{ Name, Key string } }
}

type podSpec struct {
	Containers []struct {
		Args                          []string
		Env                           []variable
		LivenessProbe, ReadinessProbe probe
		VolumeMounts                  []struct{ Name, MountPath string }
	}
	Volumes []struct {
		Name   string
		Secret struct {
			SecretName string
			Items      []struct{ Key, Path string }
		}
	}
}

// schedule makes a pod of a StatefulSet's template, binds it to a node in zone east, and returns it as the kubelet would get it.
func schedule(t *testing.T, set string) (replicas int, zone string, spec podSpec) {
	var found struct {
		Spec struct {
			Replicas int
			Template struct{ Spec json.RawMessage }
		}
	}
	must(t, json.Unmarshal(run(t, "kubectl", "get", "statefulset", set, "-o", "json"), &found))
	run(t, "kubectl", "create", "-f", write(t, filepath.Join(t.TempDir(), "objects.json"), fmt.Appendf(nil, `
		{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %[1]q, "labels": {"topology.kubernetes.io/zone": "east"}}}
		{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": %[1]q}, "spec": %[2]s}`, set, found.Spec.Template.Spec)))
	run(t, "kubectl", "create", "--raw", "/api/v1/namespaces/default/pods/"+set+"/binding", "-f", write(t, filepath.Join(t.TempDir(), "binding.json"),
		fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Binding", "metadata": {"name": %[1]q}, "target": {"kind": "Node", "name": %[1]q}}`, set)))
	var pod struct {
		Metadata struct{ Labels map[string]string }
		Spec     podSpec
	}
	must(t, json.Unmarshal(run(t, "kubectl", "get", "pod", set, "-o", "json"), &pod))
	return found.Spec.Replicas, pod.Metadata.Labels["topology.kubernetes.io/zone"], pod.Spec
}

// The rendered commands run as processes. Only their addresses and the places of their volumes are changed.
func TestTheChartIsAcceptedAndItsCommandsMakeACluster(t *testing.T) {
	needChart(t)
	cert, key := fixture.Certificate(t)
	startKubernetes(t, cert, key)
	run(t, "kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
	zk := fixture.ZooKeeper(t).Address() + "/chart"
	run(t, "helm", "lint", "--strict", shipped+"helm/rootmeta", "--set", "image=rootmeta,zookeeper=zk,store=s3://b")
	rendered := run(t, "helm", "template", "prod", shipped+"helm/rootmeta", "--set", "image=rootmeta,zookeeper="+zk+",store="+t.TempDir()+",master.flags={--split-size=32MiB},regionserver.cacheSize=256MiB")
	run(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "-f", write(t, filepath.Join(t.TempDir(), "rendered.yaml"), rendered))

	volumes := map[string]string{"secret": t.TempDir(), "tls": t.TempDir()}
	write(t, volumes["secret"]+"/secret", []byte(secret))
	for name, from := range map[string]string{"tls.crt": cert, "ca.crt": cert, "tls.key": key} {
		must(t, os.Symlink(from, volumes["tls"]+"/"+name))
	}
	binary, err := fleet.Build(t.Context(), t.TempDir())
	must(t, err)
	f := &fleet.Fleet{T: t, Binary: binary}
	var pods []*fleet.Process
	var probes []string
	for _, set := range []string{"prod-master", "prod-regionserver"} {
		replicas, zone, spec := schedule(t, set)
		c := spec.Containers[0]
		for range replicas {
			volumes["scratch"] = t.TempDir()
			args, web := strings.ReplaceAll(strings.Join(c.Args[1:], "\n"), "$(ZONE)", zone), fixture.FreeAddress(t)
			for _, mount := range c.VolumeMounts {
				args = strings.ReplaceAll(args, "="+mount.MountPath, "="+volumes[mount.Name])
			}
			pods = append(pods, f.Launch(c.Args[0], append(strings.Split(args, "\n"), "--listen=127.0.0.1:0", "--advertise=127.0.0.1", "--http="+web)...))
			for _, p := range []probe{c.LivenessProbe, c.ReadinessProbe} {
				probes = append(probes, p.HTTPGet.Scheme+"://"+web+p.HTTPGet.Path)
			}
		}
	}
	f.Await(pods...)

	roots, err := rpc.LoadAuthorities(cert)
	must(t, err)
	trust := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	for _, url := range probes {
		reply, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}).Get(url)
		must(t, err)
		if must(t, reply.Body.Close()); reply.StatusCode != http.StatusOK {
			t.Errorf("%s: %s", url, reply.Status)
		}
	}
	c, err := client.Dial(t.Context(), pods[0].Address, client.WithTLS(trust), client.WithToken(secret))
	must(t, err)
	defer c.Close()
	must(t, c.Admin().CreateTable(t.Context(), "t", client.TableSpec{Regions: 6}))
	route, err := c.Table("t").Locate(t.Context(), "k")
	must(t, err)
	evicted := f.At(route.Server)
	if evicted.Signal(syscall.SIGTERM); evicted.Wait() != 0 {
		t.Errorf("an evicted server did not exit 0: %s", evicted.Log())
	}
	_, err = c.Table("t").Put(t.Context(), "k", map[string]string{"v": "1"})
	must(t, err)
	if status := run(t, binary, "status", "--json", "--cluster", pods[0].Address, "--tls-ca", cert, "--token-file", volumes["secret"]+"/secret"); !strings.Contains(string(status), `"zone":"east"`) {
		t.Errorf("no server has its node's zone: %s", status)
	}
}

func TestTheChartLimitsMemoryAndHasAnAccountAndRoomOfItsOwn(t *testing.T) {
	needChart(t)
	for values, wants := range map[string][]string{
		`store="s3://b"`: {
			"kind: ServiceAccount", "serviceAccountName: prod\n", `{"limits":{"memory":"512Mi"},"requests":{"cpu":"250m","memory":"512Mi"}}`,
			`{"limits":{"memory":"2Gi"},"requests":{"cpu":"1","ephemeral-storage":"9216Mi","memory":"2Gi"}}`,
		},
		`store="s3://b",serviceAccountName="mine",regionserver.cacheSize="1.5GB",regionserver.resources.requests.memory="8Gi",master.resources.limits.memory="1Gi"`: {
			"serviceAccountName: mine\n", `"ephemeral-storage":"2455Mi"`, `"limits":{"memory":"8Gi"}`, `"limits":{"memory":"1Gi"}`,
		},
	} {
		rendered := string(run(t, "helm", templateArgs("prod", values)...))
		for _, want := range wants {
			if !strings.Contains(rendered, want) {
				t.Errorf("with %s, the chart lacks %s", values, want)
			}
		}
	}
}
