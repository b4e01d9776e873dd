//go:build linux

package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"azure-node-agent/test/lab"
)

// doctorFinds runs doctor until the check fails with that code and cause. With no check, none may fail.
func doctorFinds(t *testing.T, node *lab.Node, check string, code int, cause string) {
	t.Helper()
	lab.Eventually(t, "doctor's finding", func() error {
		result := node.Exec(t, "agent", "doctor", "--output", "json")
		var report struct {
			Checks []struct {
				Name, Status, Message, Remedy string
				ExitCode                      int
			}
		}
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			t.Fatalf("%v: %v", err, result)
		}
		if check == "" && result.ExitCode == 0 && !strings.Contains(result.Stdout, `"skipped"`) {
			return nil
		}
		for _, c := range report.Checks {
			if c.Name == check && c.Status == "failed" && c.ExitCode == code && result.ExitCode == code &&
				strings.Contains(c.Message, cause) && c.Remedy != "" {
				t.Logf("%s; %s", c.Message, c.Remedy)
				return nil
			}
		}
		return fmt.Errorf("want %s to fail with %d and %q: %v", check, code, cause, result)
	})
}

// serveWithClockAhead stands in for an API server on another machine, since the lab has one clock.
func serveWithClockAhead(t *testing.T, cluster *lab.Cluster, ahead time.Duration) (address string) {
	t.Helper()
	keys := cluster.ServerCertificate(t, pkix.Name{CommonName: "ahead"}, lab.HostIP)
	pair, err := tls.X509KeyPair([]byte(keys.Cert), []byte(keys.Key))
	if err != nil {
		t.Fatal(err)
	}
	listener := cluster.Listen(t, lab.HostIP+":0")
	server := &http.Server{
		ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", time.Now().Add(ahead).UTC().Format(http.TimeFormat))
			_, _ = io.WriteString(w, "{}")
		}),
	}
	go func() { _ = server.ServeTLS(listener, "", "") }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestDoctorAndBundle(t *testing.T) {
	t.Parallel()
	cluster := lab.Shared(t)
	node := cluster.NewWorker(t, lab.NodeOptions{})
	clientSecret := rand.Text()
	node.WriteFile(t, lab.ConfigDir+"/config.d/50-test.yaml", `
kubelet: {waitFor: ready}
cloudProvider:
  config: {useManagedIdentityExtension: false, aadClientId: 33333333-3333-3333-3333-333333333333,
    aadClientSecret: {env: CLIENT_SECRET}}`)
	node.Boot(t)
	node.Run(t, "env", "CLIENT_SECRET="+clientSecret, "agent", "run")
	doctorFinds(t, node, "", 0, "")

	t.Run("bundle", func(t *testing.T) { checkBundle(t, node, clientSecret) })

	const kubeconfig = "/var/lib/kubelet/kubeconfig"
	server := func(address string) string {
		return "sed -i 's|server: .*|server: https://" + address + "|' " + kubeconfig
	}
	stranger := lab.NewAuthority(t)
	foreign := stranger.NodeCertificate(t, node.Name)
	nobody := cluster.ClientCertificate(t, "nobody")
	credentials := func(name, ca string, keys lab.KeyPair) string {
		node.WriteFile(t, "/root/"+name+"/ca", ca)
		node.WriteFile(t, "/root/"+name+"/cert", keys.Cert)
		node.WriteFile(t, "/root/"+name+"/key", keys.Key)
		node.WriteFile(t, "/root/"+name+"/kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: c,
 clusters: [{name: c, cluster: {server: %q, certificate-authority: /root/%[2]s/ca}}],
 contexts: [{name: c, context: {cluster: c, user: u}}],
 users: [{name: u, user: {client-certificate: /root/%[2]s/cert, client-key: /root/%[2]s/key}}]}`, lab.APIServer, name))
		return "cp /root/" + name + "/kubeconfig " + kubeconfig
	}
	node.Run(t, "cp", kubeconfig, "/root/kubeconfig")
	const restore = "cp /root/kubeconfig " + kubeconfig
	const imdsLayer = lab.ConfigDir + "/config.d/99-imds.yaml"
	const servingCert = "/etc/kubernetes/certs/kubeletserver.crt"
	const restart = "; systemctl restart kubelet"

	for _, fault := range []struct {
		name, plant, undo, check string
		code                     int
		cause                    string
	}{
		{
			"IMDS is down", "echo 'imds: {endpoint: \"http://" + lab.HostIP + ":1\"}' >" + imdsLayer, "rm " + imdsLayer,
			"imds", 234, "refused",
		},
		{
			"unknown name", server("api.lab.invalid:6443"), restore,
			"dns", 52, "cannot resolve the API server's name api.lab.invalid",
		},
		{"closed port", server(lab.HostIP + ":1"), restore, "tcp", 51, "connection refused"},
		{"wrong CA", credentials("ca", stranger.CA, nobody), restore, "tls", 62, "does not verify against the cluster's CA"},
		{"foreign certificate", credentials("foreign", cluster.CA, foreign), restore, "authorisation", 63, "rejects"},
		{"no rights", credentials("nobody", cluster.CA, nobody), restore, "authorisation", 63, "denies the request"},
		{"clock skew", server(serveWithClockAhead(t, cluster, time.Hour)), restore, "clock", 61, "behind the API server's"},
		{
			"lost certificate", "mv " + servingCert + " /root/crt", "mv /root/crt " + servingCert,
			"certificates", 60, servingCert,
		},
		{
			"cgroup drivers differ", "sed -i.good 's/SystemdCgroup = true/SystemdCgroup = false/' /etc/containerd/config.toml",
			"mv /etc/containerd/config.toml.good /etc/containerd/config.toml", "cgroup-driver", 75, "containerd's is cgroupfs",
		},
		{
			"full disk",
			"mkdir /var/lib/etcddisk; mount -t tmpfs -o size=1m full /var/lib/etcddisk; " +
				"head -c 1M /dev/zero >/var/lib/etcddisk/fill",
			"umount /var/lib/etcddisk", "disk", 70, "the disk is full",
		},
		{
			"proxy without exemptions", "echo HTTPS_PROXY=http://" + lab.HostIP + ":1 >>/etc/default/kubelet" + restart,
			"sed -i /^HTTPS_PROXY/d /etc/default/kubelet", "proxy", 51, "NO_PROXY lacks " + lab.HostIP,
		},
		{
			"bad flag", "sed -i s/--max-pods=/--max-pod=/ /etc/default/kubelet" + restart,
			"systemctl stop kubelet", "kubelet", 34, "--max-pod",
		},
		{"stopped runtime", "systemctl stop containerd", "true", "runtime", 75, "containerd is not running"},
	} {
		t.Run(fault.name, func(t *testing.T) {
			node.Shell(t, fault.plant)
			defer node.Shell(t, fault.undo)
			doctorFinds(t, node, fault.check, fault.code, fault.cause)
		})
	}
}

// checkBundle has kubelet's unit log secrets. The bundle's own environment lacks the client secret,
// so only azure.json can tell it.
func checkBundle(t *testing.T, node *lab.Node, clientSecret string) {
	t.Helper()
	keyLine := strings.Split(node.ReadFile(t, "/etc/kubernetes/certs/client.key"), "\n")[1]
	token, bearer, password := "abcdef."+strings.ToLower(rand.Text()[:16]), rand.Text(), rand.Text()
	node.WriteFile(t, "/root/leak", fmt.Sprintf("leaked %s and %s and %s and Bearer %s and http://me:%s@proxy\n",
		clientSecret, keyLine, token, bearer, password))
	node.Shell(t, `mkdir -p /run/systemd/system/kubelet.service.d
		printf '[Service]\nExecReload=/bin/sh -c "cat /root/leak; sleep 0.2"\n' \
			>/run/systemd/system/kubelet.service.d/leak.conf
		systemctl daemon-reload; systemctl reload kubelet`)
	lab.Eventually(t, "the secret in kubelet's journal", func() error {
		if !strings.Contains(node.Journal(t, "kubelet"), clientSecret) {
			return io.EOF
		}
		return nil
	})

	listing := node.Shell(t, "cd /root; agent bundle --file b.tar.gz; stat -c 'mode %a' b.tar.gz; tar -tzf b.tar.gz")
	for _, want := range []string{
		"mode 600", "report.json", "status.json", "plan.json", "doctor.json", "config.yaml", "units.txt",
		"journal/kubelet.log", "journal/containerd.log",
	} {
		if !strings.Contains(listing, want) {
			t.Errorf("no %s in:\n%s", want, listing)
		}
	}
	content := node.Run(t, "tar", "-xzOf", "/root/b.tar.gz")
	const want = "leaked (secret) and (secret) and (secret) and Bearer (secret) and http://me:(secret)@proxy"
	if !strings.Contains(content, want) {
		t.Errorf("the bundle lacks %q", want)
	}
	for _, planted := range []string{clientSecret, keyLine, token, bearer, password} {
		if strings.Contains(content, planted) {
			t.Errorf("the bundle holds %s", planted)
		}
	}
}
