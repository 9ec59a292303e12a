package datafolder

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/cli"
	"github.com/callsign-mq/callsign/internal/storage/datadir"
	"github.com/callsign-mq/callsign/internal/storage/state"
	"github.com/callsign-mq/callsign/internal/storage/txlog"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

var writeFixture = flag.Bool("write-fixture", false, "write testdata/format-N for the current format, unless it exists")

// A fixture is what one format version wrote. It is never changed afterwards.
//
//	data/           a data folder, as a kill -9 leaves it
//	backup.tar      a backup of it
//	token           the id_token of the eFTL client "device"
//	transcript.txt  what clients must find there
type fixture struct {
	data                      disktest.Files
	backup, token, transcript string
}

var currentFixture = filepath.Join("testdata", fmt.Sprint("format-", datadir.FormatVersion))

func loadFixture(t *testing.T, dir string) fixture {
	t.Helper()
	files := readFolder(t, dir)
	return fixture{readFolder(t, filepath.Join(dir, "data")), files["backup.tar"], files["token"], files["transcript.txt"]}
}

func fixtureConfig(retainAge string) string {
	return `channels:
  orders:
    retain: {age: ` + retainAge + `}
    templates: {default: {}, shared: {max_deliveries: 2}, last-value: {}}
    durables:
      audit: {type: standard, match: {audit: true}}
    map: {auditor: audit}
`
}

// lasting keeps the fixture's history however old it gets.
var lasting = fixtureConfig("36500d")

// The fixture's durables, as the client "desk" subscribes to them.
var durables = []struct {
	name    string
	options []callsign.SubscribeOption
}{
	{"fills", []callsign.SubscribeOption{callsign.Match(`{"fill":true}`)}},
	{"auditor", nil},
	{"work", []callsign.SubscribeOption{callsign.Type(callsign.Shared), callsign.Match(`{"job":true}`)}},
	{"prices", []callsign.SubscribeOption{callsign.Type(callsign.LastValue), callsign.Key("sym")}},
}

func subscribe(ctx context.Context, c *callsign.Client, durable int) (*callsign.Subscription, error) {
	d := durables[durable]
	return c.Subscribe(ctx, append([]callsign.SubscribeOption{callsign.Durable(d.name), callsign.Acks(callsign.AckClient)}, d.options...)...)
}

// needFixture fails unless the current format has one, or may get one now.
func needFixture(t *testing.T) {
	_, err := os.Stat(currentFixture)
	if err != nil && *writeFixture {
		makeFixture(t)
		makeFeatures(t, filepath.Join(currentFixture, "features"))
	} else if err != nil {
		t.Fatalf("the current format has no fixture; run go test -write-fixture here: %v", err)
	}
}

func TestEveryFormatOpensWhole(t *testing.T) {
	needFixture(t)
	dirs, err := filepath.Glob("testdata/format-*")
	must(t, err)
	for _, dir := range dirs {
		f := loadFixture(t, dir)
		check := func(t *testing.T, data string) {
			run(t, "", "verify", "--data", data).want(t, 0, `"orders": sound`)
			got, err := transcribe(t.Context(), start(t, lasting, data).URL("orders"), f.token)
			if diff := cmp.Diff(f.transcript, got); diff != "" || err != nil {
				t.Errorf("%v\n(-want +got):\n%s", err, diff)
			}
		}
		t.Run(dir+"/data", func(t *testing.T) { check(t, writeFolder(t, t.TempDir(), f.data)) })
		t.Run(dir+"/backup", func(t *testing.T) {
			data := t.TempDir()
			run(t, f.backup, "restore", "--data", data, "-").want(t, 0, `"orders"`)
			check(t, data)
		})
	}
}

// transcribe reads all that the fixture's channel holds, as clients see it.
func transcribe(ctx context.Context, url, token string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var out strings.Builder
	feeder, err := callsign.Connect(ctx, url, callsign.Name("feeder"))
	if err != nil {
		return "", err
	}
	defer hangUp(feeder)
	fmt.Fprintln(&out, "feeder's next number:", feeder.NextSeq())
	for _, key := range []string{"kept", "changed", "removed", "late"} {
		value, err := feeder.Map("limits").Get(ctx, key)
		if err != nil && !errors.Is(err, callsign.ErrNotFound) {
			return out.String(), err
		}
		fmt.Fprintf(&out, "map value %s: %q\n", key, value)
	}
	// Only the third is new.
	if _, err := eftlPublish(ctx, url, token, 3); err != nil {
		return out.String(), err
	}
	var notes strings.Builder
	if cli.Run(ctx, []string{"durables", "requeue", "work", "--all", "--url", url}, nil, &notes, &notes) != 0 {
		return out.String(), errors.New(notes.String())
	}
	if err := feeder.Publish(ctx, []byte(lastMessage)); err != nil {
		return out.String(), err
	}

	desk, err := callsign.Connect(ctx, url, callsign.Name("desk"))
	if err != nil {
		return out.String(), err
	}
	defer hangUp(desk)
	for i, d := range durables {
		sub, err := subscribe(ctx, desk, i)
		if err == nil {
			err = listMessages(ctx, &out, d.name, sub)
		}
		if err != nil {
			return out.String(), err
		}
	}
	sub, err := desk.Subscribe(ctx, callsign.FromStart())
	if err == nil {
		err = listMessages(ctx, &out, "history", sub)
	}
	return out.String(), err
}

// lastMessage reaches every durable, after all that the fixture holds.
const lastMessage = `{"fill":1,"audit":1,"job":1,"sym":"end"}`

func listMessages(ctx context.Context, out *strings.Builder, title string, sub *callsign.Subscription) error {
	for m, err := range sub.Messages(ctx) {
		if err != nil || string(m.Body) == lastMessage {
			return err
		}
		fmt.Fprintf(out, "%s: %s\n", title, m.Body)
		m.Ack()
	}
	return errors.New("the subscription ended")
}

// eftlPublish logs in as "device", publishes its messages 1 to n, and returns its token.
func eftlPublish(ctx context.Context, url, token string, n int) (string, error) {
	socket, err := eftltest.Dial(url, eftltest.Options{})
	if err != nil {
		return "", err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	if token != "" {
		token = fmt.Sprintf(`"id_token":%q,`, token)
	}
	frames := []string{`{"op":1,"protocol":1,"client_id":"device",` + token + `"login_options":{"_qos":"true","_resume":"true"}}`}
	for seq := 1; seq <= n; seq++ {
		frames = append(frames, fmt.Sprintf(`{"op":8,"seq":%d,"body":{"reading":%d}}`, seq, seq))
	}
	for i, frame := range frames {
		if err := socket.Send(frame); err != nil {
			return "", err
		}
		answer, err := socket.Receive()
		if err != nil || answer.Err != nil {
			return "", errors.Join(err, errors.New(answer.Text))
		}
		if i == 0 {
			token = answer.Token
		}
	}
	return token, nil
}

func publish(t *testing.T, c *callsign.Client, bodies ...string) {
	t.Helper()
	for _, body := range bodies {
		must(t, c.Publish(t.Context(), []byte(body)))
	}
}

// handle gives n deliveries of a durable to fn, and closes the subscription.
func handle(t *testing.T, c *callsign.Client, durable, n int, fn func(callsign.Message)) {
	t.Helper()
	sub, err := subscribe(t.Context(), c, durable)
	must(t, err)
	for ; n > 0; n-- {
		for m, err := range sub.Messages(t.Context()) {
			must(t, err)
			fn(m)
			break
		}
	}
	must(t, sub.Close(t.Context()))
}

// makeFixture runs a server three times. The first run's messages are compacted,
// the second's are checkpointed, and the third's are in the log alone.
func makeFixture(t *testing.T) {
	ctx, data := t.Context(), t.TempDir()
	srv := start(t, fixtureConfig("1ms"), data)
	feeder, desk := connect(t, srv.URL("orders"), "feeder"), connect(t, srv.URL("orders"), "desk")
	for i := range durables {
		handle(t, desk, i, 0, nil)
	}
	for _, body := range []string{`{"fill":1}`, `{"fill":2,"acknowledged":true}`, `{"fill":3,"audit":1}`,
		`{"job":1,"poison":true}`, `{"sym":"A","price":1}`, `{"sym":"B","price":1}`, `{"sym":"A","price":2}`} {
		publish(t, feeder, body, `{"pad":"`+strings.Repeat("x", 4000)+`"}`)
	}
	ackSome := func(m callsign.Message) {
		if strings.Contains(string(m.Body), "acknowledged") {
			m.Ack()
		}
	}
	handle(t, desk, 0, 3, ackSome)
	handle(t, desk, 2, 2, func(m callsign.Message) { must(t, m.Release()) })
	for _, key := range []string{"kept", "changed", "removed"} {
		must(t, feeder.Map("limits").Set(ctx, key, []byte(`{"v":1}`)))
	}
	time.Sleep(10 * time.Millisecond) // out of retention
	must(t, errors.Join(feeder.Close(ctx), desk.Close(ctx), srv.Close()))

	srv = start(t, lasting, data)
	feeder = connect(t, srv.URL("orders"), "feeder")
	publish(t, feeder, `{"fill":4,"text":"é"}`, `{"job":2}`)
	token, err := eftlPublish(ctx, srv.URL("orders"), "", 1)
	must(t, errors.Join(err, feeder.Close(ctx), srv.Close()))

	srv = start(t, lasting, data)
	feeder, desk = connect(t, srv.URL("orders"), "feeder"), connect(t, srv.URL("orders"), "desk")
	publish(t, feeder, `{"fill":5,"acknowledged":true}`, `{"fill":6,"audit":2}`, `{"sym":"B","price":2}`)
	handle(t, desk, 0, 5, ackSome)
	limits := feeder.Map("limits")
	must(t, errors.Join(limits.Set(ctx, "changed", []byte(`{"v":2}`)), limits.Remove(ctx, "removed"), limits.Set(ctx, "late", []byte(`{"v":3}`))))
	_, err = eftlPublish(ctx, srv.URL("orders"), token, 2)
	must(t, err)
	time.Sleep(500 * time.Millisecond) // long enough for a seal, too short for a checkpoint
	files := readFolder(t, data).Without("reserve").Without(".spare")

	killed := writeFolder(t, t.TempDir(), files)
	wantSparseSegmentAndTail(t, killed)
	backup := run(t, "", "backup", "--data", killed, "-").want(t, 0)
	transcript, err := transcribe(ctx, srv.URL("orders"), token)
	must(t, err)
	writeFolder(t, filepath.Join(currentFixture, "data"), files)
	writeFolder(t, currentFixture, disktest.Files{"backup.tar": backup, "token": token, "transcript.txt": transcript})
}

func wantSparseSegmentAndTail(t *testing.T, data string) {
	store, err := state.OpenReadOnly(vfs.Default, filepath.Join(data, "channels/orders/state"))
	must(t, err)
	defer store.Close()
	log, err := txlog.OpenReadOnly(vfs.Default, filepath.Join(data, "channels/orders/log"))
	must(t, err)
	defer log.Close()
	if floor, _ := log.Floor(); floor < 15 || store.Index() >= log.LastIndex() {
		t.Fatalf("the log's floor is %d, and the checkpoint is at batch %d of %d; try again", floor, store.Index(), log.LastIndex())
	}
}
