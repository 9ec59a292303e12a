package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/cluster/clusterstate"

	"github.com/creack/pty"

	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/server"
)

// An operator runs commands against one server.
type operator struct {
	*testing.T
	url   string
	stdin io.Reader
}

func newOperator(t *testing.T) operator {
	return operator{t, server.StartTest(t).URL("channel"), strings.NewReader("")}
}

func (o operator) run(args ...string) (status int, stdout, stderr string) {
	if o.url != "" {
		flagsEnd := slices.Index(args, "--")
		if flagsEnd < 0 {
			flagsEnd = len(args)
		}
		args = slices.Concat(args[:flagsEnd], []string{"--url", o.url}, args[flagsEnd:])
	}
	var out, errs bytes.Buffer
	status = cli.Run(o.Context(), args, o.stdin, &out, &errs)
	return status, out.String(), errs.String()
}

// sees runs a command, whose status and output must match. A space in the pattern
// stands for any number of them.
func (o operator) sees(status int, pattern string, args ...string) string {
	o.Helper()
	got, stdout, stderr := o.run(args...)
	if got != status || !regexp.MustCompile("(?m)"+strings.ReplaceAll(pattern, " ", " +")).MatchString(stdout+stderr) {
		o.Errorf("callsign %q: want status %d and %s, got %d and:\n%s%s", args, status, pattern, got, stdout, stderr)
	}
	return stdout
}

func (o operator) makeBacklog(name, durable string, more ...string) {
	o.sees(0, "", append([]string{"sub", "--name", name, "--durable", durable, "--count", "0"}, more...)...)
	o.sees(0, "", "pub", "--name", name, `{"n":1}`, `{"n":2}`)
}

func TestOperatorFindsAndPurgesABacklog(t *testing.T) {
	o := newOperator(t)
	o.makeBacklog("desk", "fills")
	o.sees(0, `^channel durable 0 1 2 \S+ \S+ 2 \d+s `, "status")
	o.sees(0, `^ 1 desk.fills standard dynamic 2 \d+ B \d+s 0 0 `, "durables")
	o.sees(0, `^desk - - - - 2 0 1 closed, \d+s ago$`, "clients")
	o.sees(0, `(?s)Last seq 2\n.*desk.fills.*closed: `, "clients", "show", "desk")
	o.sees(0, `{"n":1}\nThese are 1 of 2`, "durables", "peek", "desk.fills", "--limit", "1")
	o.sees(0, `No durables on channel "live"`, "durables", "--channel", "live")
	o.sees(0, `^\[\]$`, "durables", "--channel", "live", "--json")

	o.sees(1, `would discard .* now 2 messages; give --yes`, "durables", "purge", "desk.fills")
	o.sees(1, `would disconnect .* its 1 durable with 2 messages; give --yes`, "clients", "delete", "desk")
	o.sees(1, `give --yes`, "durables", "delete", "desk.fills")
	o.sees(0, `"messages": 2`, "durables", "purge", "desk.fills", "--yes", "--json")
	o.sees(0, `Dropped 2`, "durables", "show", "desk.fills")
	o.sees(0, `Deleted the name "desk"`, "clients", "delete", "desk", "-y")
	o.sees(0, `(?s)Last seq 0\n.*closed: `, "clients", "show", "desk")
	o.sees(1, `there is no name "dusk"`, "clients", "show", "dusk")
	o.sees(1, `has no durable "desk.fills"`, "durables", "show", "desk.fills")

	o.sees(2, `no subcommand "prge"`, "durables", "prge", "desk.fills")
	o.sees(2, `--sort must be one of`, "durables", "--sort", "colour")
	o.sees(1, `no channel "absent"`, "clients", "--channel", "absent")
}

func TestOnlyYesConfirmsOnATerminal(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs a pseudo-terminal")
	}
	o := newOperator(t)
	o.makeBacklog("desk", "fills")
	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer terminal.Close()
	o.stdin = terminal
	for _, refusal := range []string{"\n", "n\n", "yesterday\n", "\x04"} {
		fmt.Fprint(keyboard, refusal)
		o.sees(1, `\[y/N\].*nothing was changed`, "durables", "purge", "desk.fills")
	}
	fmt.Fprint(keyboard, "Y\n")
	o.sees(0, `Purged 2 messages`, "durables", "purge", "desk.fills")
}

func TestDurablesThatReadTheSameAreToldApart(t *testing.T) {
	o := newOperator(t)
	o.makeBacklog("a.b", "c")
	o.makeBacklog("a", "b.c")
	o.sees(1, `--id 1 .* client "a.b", or --id 2 .* client "a"`, "durables", "delete", "a.b.c", "--yes")
	o.sees(0, `Deleted the durable and 2 messages`, "durables", "delete", "a.b.c", "--id", "2", "--yes")
	o.sees(0, `Client a.b$`, "durables", "show", "a.b.c")
}

func TestClientsTextCannotDriveTheTerminalOrTheShell(t *testing.T) {
	o := newOperator(t)
	const name = "d\x1b[2J\n\u009b\u202e"
	o.makeBacklog(name, "fills", "--match", "{\"x\":{\"$ne\":\"\u009b\"}}")
	o.sees(0, "", "pub", "{\"x\":\"\u009b\u202e\"}")
	o.makeBacklog("d$(date)", "fills")
	o.makeBacklog("desk", "fills")
	for _, args := range [][]string{
		{"clients"}, {"clients", "--json"}, {"clients", "history"}, {"clients", "show", name}, {"clients", "delete", name},
		{"durables"}, {"durables", "--json"}, {"durables", "show", name + ".fills"}, {"durables", "peek", name + ".fills"},
		{"sub", "--name", name, "--durable", "fills", "--match", "{\"x\":\"\u202e\"}"},
	} {
		if _, stdout, stderr := o.run(args...); strings.ContainsAny(stdout+stderr, "\x1b\u009b\u202e") || !strings.Contains(stdout+stderr, `\u202e`) {
			t.Errorf("callsign %q printed %q", args, stdout+stderr)
		}
	}
	var names []admin.Name
	if err := json.Unmarshal([]byte(o.sees(0, "", "clients", "--json", "--search", "[2j")), &names); err != nil || names[0].Name != name {
		t.Errorf("JSON gave %v, %v", names, err)
	}
	operator{T: t}.sees(0, `\Adesk.fills\n:4\n`, "__complete", "durables", "purge", "--url", o.url, "d")
}

func TestJSONListsEverythingAndATableSaysWhatItLeavesOut(t *testing.T) {
	o := newOperator(t)
	for i := range 52 {
		o.makeBacklog("desk", fmt.Sprint("d", 99-i))
	}
	o.sees(0, `These are 50 of 52`, "durables")
	var durables []admin.Durable
	if err := json.Unmarshal([]byte(o.sees(0, "", "durables", "--json")), &durables); err != nil || len(durables) != 52 || durables[0].Name != "desk.d99" {
		t.Errorf("JSON gave %v, %v", durables, err)
	}
}

func TestStatusOfACluster(t *testing.T) {
	node := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(admin.Status{
			Channels: []admin.Summary{{Name: "orders", Fights: 1}, {Name: "quotes", Problem: "it has no owner"}},
			Cluster: &clusterstate.View{
				Self:  "a",
				Nodes: []clusterstate.Node{{Name: "a", Address: "a:1", Reachable: true, Ready: true}, {Name: "b", Address: "b:1", Reachable: true, SettingsDiffer: true}, {Address: "c:1"}},
				Channels: map[string]clusterstate.Placement{"orders": {
					Owner: "a", Holders: []string{"a", "b", "c"}, Lag: map[string]uint64{"a": 0, "b": 1200},
					Moves: []clusterstate.Move{{To: "b", From: "d", DoneBytes: 1 << 20, TotalBytes: 4 << 20}},
				}, "quotes": {NoMajority: true}},
			},
		})
	}))
	defer node.Close()
	operator{T: t, url: node.URL}.sees(0, `(?s)b b:1 not ready, channel settings differ .*- c:1 unreachable .*`+
		`orders a b \(1,200\), c \(down\) from d to b: 1.0 MiB of 4.0 MiB\nquotes none .*quotes waits for a majority.*fighting over 1 name.*quotes is down`, "status")
}

func TestBackupRunningAndStopped(t *testing.T) {
	folder := t.TempDir()
	path := func(name string) string { return filepath.Join(folder, name) }
	srv := server.StartTestWith(t, server.Options{Data: path("data")})
	o, offline := operator{T: t, url: srv.URL("channel")}, operator{T: t}
	o.makeBacklog("desk", "fills")
	o.sees(0, `backed up 2 channels`, "backup", path("running.tar"))
	o.sees(1, `exists; give --force`, "backup", path("running.tar"))
	offline.sees(1, `give --url in place of --data`, "backup", "--data", path("data"), path("stopped.tar"))
	whole := o.sees(0, "", "backup", "-")
	if err := srv.Close(); err != nil {
		t.Fatal(err)
	}
	offline.sees(0, `backed up 2 channels`, "backup", "--data", path("data"), path("stopped.tar"))

	cut := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole[:len(whole)/2]) }))
	defer cut.Close()
	operator{T: t, url: cut.URL}.sees(1, `log may say why`, "backup", "--force", path("running.tar"))
	if files, _ := os.ReadDir(folder); len(files) != 3 {
		t.Errorf("failed backups left %v", files)
	}

	for _, backup := range []string{"running", "stopped"} {
		offline.sees(0, "", "restore", "--data", path(backup), path(backup+".tar"))
		o.url = server.StartTestWith(t, server.Options{Data: path(backup)}).URL("channel")
		o.sees(0, `\A{"n":1}\n{"n":2}\n`, "sub", "--name", "desk", "--durable", "fills", "--count", "2")
	}
}

func TestAnEmptyFlagIsNotTakenForAnAbsentOne(t *testing.T) {
	o := newOperator(t)
	for _, flag := range []string{"--durable", "--from"} {
		o.sees(2, flag+" is empty", "sub", "--name", "desk", "--count", "0", flag, "")
	}
}

func TestAPositionThatIsNoDeadLetterIsAFailure(t *testing.T) {
	o := newOperator(t)
	o.makeBacklog("desk", "jobs", "--type", "shared")
	o.sees(1, `1 position had no dead letter`, "durables", "requeue", "jobs", "1", "1")
	o.sees(1, `2 positions had no dead letter`, "durables", "discard", "jobs", "1", "9", "--yes")
	o.sees(0, `Requeued 0 messages`, "durables", "requeue", "jobs", "--all")
}

func TestAServerThatHangsUpIsNamed(t *testing.T) {
	t.Parallel()
	dying := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer dying.Close()
	o := operator{T: t, url: dying.URL}
	o.sees(1, `127.0.0.1:\d+ hung up, and may or may not have made the change`, "reload")
	o.sees(1, `127.0.0.1:\d+ hung up without an answer`, "backup", filepath.Join(t.TempDir(), "backup.tar"))
}
