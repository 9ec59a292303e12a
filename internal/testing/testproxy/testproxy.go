// Package testproxy runs the real nginx and HAProxy on loopback, with the
// configurations that the manual gives.
package testproxy

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callsign-mq/callsign/internal/edge/auth"
	"github.com/callsign-mq/callsign/internal/testing/testcert"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/internal/transport/wsconn"
)

// Programs are the proxies in the manual. Each name is also its block's language.
var Programs = []string{"nginx", "haproxy"}

// The administrator in ServerConfig.
const (
	User     = "mia"
	Password = "secret"
)

func page() string { return testkit.Path("docs/proxy.md") }

// ServerConfig returns the manual's configuration of a server behind a proxy.
func ServerConfig(t testing.TB) string {
	t.Helper()
	hash := testkit.Value(auth.HashPassword(Password, auth.MinCost))
	return strings.ReplaceAll(testkit.Blocks(t, page(), "yaml")[0], "<output of callsign passwd>", hash.Text())
}

// Options say what a proxy leads to.
type Options struct {
	Server string // the address of the server under /mq/
	Site   string // the address of what is at the root
	// Edits are pairs of a text in the manual's configuration and its replacement.
	Edits []string
}

// A Proxy is a running proxy, which ends with its test.
type Proxy struct {
	Addr string
	CA   string // the file of its certificate
	TLS  *tls.Config
}

// Start runs one of the Programs. Without it the test is skipped, except in CI.
func Start(t testing.TB, program string, o Options) Proxy {
	t.Helper()
	path := find(t, program)
	dir, pair := t.TempDir(), testcert.New(t)
	p := Proxy{Addr: testproc.FreeAddr(t), CA: pair.Cert, TLS: &tls.Config{RootCAs: testkit.Value(wsconn.LoadRoots(pair.Cert))}}
	file, text := filepath.Join(dir, "proxy.conf"), testkit.Blocks(t, page(), program)[0]
	edits := append([]string{"127.0.0.1:8585", o.Server, "127.0.0.1:8080", o.Site}, o.Edits...)
	var args []string
	if program == "nginx" {
		text = nginxMain + "http {\n" + nginxHTTP + text + "}\n"
		edits = append(edits, "listen 443", "listen "+p.Addr, "/etc/ssl/mq/cert.pem", pair.Cert, "/etc/ssl/mq/key.pem", pair.Key)
		args = []string{"-p", dir, "-e", "stderr", "-c", file}
	} else {
		both := filepath.Join(dir, "both.pem")
		testkit.Must(t, os.WriteFile(both, append(testkit.Value(os.ReadFile(pair.Cert)), testkit.Value(os.ReadFile(pair.Key))...), 0o600))
		edits = append(edits, "bind :443", "bind "+p.Addr, "/etc/ssl/mq/cert-and-key.pem", both)
		args = []string{"-db", "-n", "200", "-f", file}
	}
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			t.Fatalf("the manual's %s configuration has no %q", program, edits[i])
		}
	}
	testkit.Must(t, os.WriteFile(file, []byte(strings.NewReplacer(edits...).Replace(text)), 0o600))
	run(t, exec.Command(path, args...), p.Addr)
	return p
}

// These keep nginx in one process, and all its files in the test's folder.
const (
	nginxMain = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}\n"
	nginxHTTP = "access_log off; client_body_temp_path t1; proxy_temp_path t2; fastcgi_temp_path t3; uwsgi_temp_path t4; scgi_temp_path t5;\n"
)

func find(t testing.TB, program string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	reason := fmt.Sprintf("this test needs the program %s on PATH", program)
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
	return ""
}

// run returns once the proxy accepts connections.
func run(t testing.TB, cmd *exec.Cmd, addr string) {
	t.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	testkit.Must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // it ends by being killed
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-exited
		if t.Failed() {
			t.Logf("output of %s:\n%s", cmd.Path, &output)
		}
	})
	testproc.Eventually(t, "the proxy to listen", func() bool {
		select {
		case <-exited:
			t.Fatalf("%s has ended", cmd.Path)
		default:
		}
		socket, err := net.DialTimeout("tcp", addr, time.Second)
		return err == nil && socket.Close() == nil
	})
}
