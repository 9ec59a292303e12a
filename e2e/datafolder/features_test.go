package datafolder

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/disktest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/server"
)

// From format 2 on, a fixture has a folder "features", with the state that format 1 did not
// know. Each kind is there twice: once in the checkpoint, and once from just before the end.
//
//	killed/, stopped/  a data folder, as a kill -9 and as a stop leave it
//	backup.tar         a backup of it
//	outbox.gz          the outbox file of the client "loader", with messages that wait
//	bookmark           the bookmark file of the client "reader"
//	transcript.txt     what clients must find there

const (
	featuresUser, featuresPassword = "ops", "fixture"
	century                        = 36500 * 24 * time.Hour
)

const featuresConfig = `
remember_logons: false
users:
  ops: {password_hash: "$2a$04$.m9sfXxUTWWYrMbE9v0JJOHP9LaDfiKmxZqJsaBiOVnzCaT7S9U3K", groups: [admin]}
channels:
  fleet:
    retain: {age: 36500d}
    assigned_name_ttl: 36500d
    presence: true
    access: [{publish: ["#"], subscribe: ["#"], deny: ["secrets/#"], maps: ["*"]}]
    durables:
      online: {type: last-value, key: _dest, match: {_dest: {$topic: "$presence/#"}}}
      latest: {match: {_dest: prices}, max_messages: 1, when_full: drop_oldest}
    map: {online: online, latest: latest}
`

// A fleet is a server with the features' configuration.
type fleet struct {
	*testing.T
	*server.Server
	url string
}

func startFleet(t *testing.T, data string) fleet {
	srv := start(t, featuresConfig, data)
	u := testkit.Value(url.Parse(srv.URL("fleet")))
	u.User = url.UserPassword(featuresUser, featuresPassword)
	return fleet{t, srv, u.String()}
}

func (f fleet) do(args ...string) result {
	f.Helper()
	r := run(f.T, "", append(args, "--url", f.url)...)
	r.want(f.T, 0)
	return r
}

func (f fleet) connect(name string, options ...callsign.Option) *callsign.Client {
	c, err := callsign.Connect(f.Context(), f.url, append(options, callsign.Name(name))...)
	must(f.T, err)
	f.Cleanup(func() { hangUp(c) })
	return c
}

func (f fleet) dialMQTT(name, will string) *mqttClient {
	hello := mqttHello(name, will)
	hello.UsernameFlag, hello.Username, hello.PasswordFlag, hello.Password = true, featuresUser, true, []byte(featuresPassword)
	if will != "" {
		hello.WillProperties.WillDelayInterval = new(uint32(1800))
	}
	return dialMQTTWith(f.T, f.Server, hello)
}

func (f fleet) next(sub *callsign.Subscription) callsign.Message {
	for m, err := range sub.Messages(f.Context()) {
		must(f.T, err)
		return m
	}
	f.Fatal("the subscription ended")
	return callsign.Message{}
}

func (f fleet) addMessages(round string) {
	f.do("sub", "--name", "desk", "--durable", "signs", "--topic", "signs/#", "--count", "0")
	f.do("pub", "--name", "lobby", "--topic", "signs/"+round, "--header", "lang=en", "--content-type", "image/x", "--ttl", century.String(), "--raw", "\xfe\xff"+round)
	f.do("pub", "--name", "lobby", "--delay", century.String(), `{"_dest":"reminders","round":"`+round+`"}`)

	f.do("sub", "--durable", "prices", "--type", "last-value", "--key", "sym", "--topic", "prices", "--count", "0")
	f.do("pub", "--name", "feed", "--topic", "prices", `{"sym":"kept-`+round+`"}`, `{"sym":"deleted-`+round+`"}`)
	f.do("pub", "--name", "feed", "--topic", "prices", "--delete", `{"sym":"deleted-`+round+`"}`)

	// One durable starts from history, is drained and is rewound. Another is deleted with its backlog.
	f.do("sub", "--name", "report", "--durable", round, "--topic", "signs/"+round, "--from", "start", "--count", "1")
	f.do("durables", "rewind", "report."+round, "--to", "start")
	f.do("sub", "--name", "away", "--durable", round, "--topic", "signs/"+round, "--from", "start", "--count", "0")
	f.do("durables", "delete", "away."+round, "--yes")
}

// addPool leaves a committed message, a dead letter, one that waits for a retry, and one behind that.
func (f fleet) addPool(round string) {
	ctx, worker := f.Context(), f.connect("worker")
	topic := "orders/" + round
	sub, err := worker.Subscribe(ctx, callsign.Durable("risk-"+round), callsign.Type(callsign.Shared), callsign.Key("account"),
		callsign.Match(`{"_dest":"`+topic+`"}`), callsign.Acks(callsign.AckClient))
	must(f.T, err)
	for n := range 4 {
		f.do("pub", "--name", "feed", "--topic", topic, fmt.Sprintf(`{"account":7,"n":%d}`, n))
	}
	must(f.T, worker.Commit(ctx, func(tx callsign.Tx) error {
		return errors.Join(tx.Publish([]byte(`{"_dest":"signs/checked"}`)), tx.Set("totals", round, []byte(`{"n":1}`)))
	}, f.next(sub)))
	must(f.T, f.next(sub).Reject("no such account"))
	must(f.T, f.next(sub).ReleaseAfter(365*24*time.Hour))
	must(f.T, worker.Close(ctx))
}

// addMQTT leaves an offline session with a delivery under way, a shared subscription, a
// retained message whose exchange at QoS 2 is unfinished, and a connected client with a will.
func (f fleet) addMQTT(round string, id uint16) {
	phone := f.dialMQTT("phone-"+round, "")
	phone.ask(&packets.Subscribe{PacketID: 1, Properties: new(packets.Properties),
		Subscriptions: []packets.SubOptions{{Topic: "t/#", QoS: 2, RetainHandling: 2}, {Topic: "$share/" + round + "/jobs", QoS: 1}}})
	f.dialMQTT("sensor-"+round, "gone").retain(id, "value-"+round)
	phone.expect("value-" + round)
	must(f.T, phone.conn.Close())
	for gjson.Get(f.do("clients", "sessions", "--json").stdout, `#(name=="phone-`+round+`").connected`).Bool() {
		time.Sleep(time.Millisecond)
	}
	f.do("pub", "--name", "feed", "--topic", "jobs", `{"round":"`+round+`"}`)
}

var rounds = []string{"early", "late"}

func makeFeatures(t *testing.T, dir string) {
	data, files := t.TempDir(), t.TempDir()
	var f fleet
	for i, round := range rounds {
		if i > 0 {
			must(t, f.Close())
		}
		f = startFleet(t, data)
		f.addMessages(round)
		f.addPool(round)
		f.addMQTT(round, uint16(i+1))
	}
	replay := f.replaySigns(filepath.Join(files, "bookmark"))
	f.next(replay).Ack()
	must(t, replay.Close(t.Context()))
	loader := f.connect("loader", callsign.OutboxFile(filepath.Join(files, "outbox")))
	publish(t, loader, `{"_dest":"signs/loaded","n":1}`)

	time.Sleep(500 * time.Millisecond) // long enough for a seal, too short for a checkpoint
	snapshot := func() disktest.Files { return readFolder(t, data).Without("reserve").Without(".spare") }
	killed := snapshot()
	backup := run(t, "", "backup", "--data", writeFolder(t, t.TempDir(), killed), "-").want(t, 0)
	must(t, f.Close())
	must(t, loader.PublishAsync(t.Context(), []byte(`{"_dest":"signs/loaded","n":2}`)))
	must(t, loader.SendAsync(t.Context(), callsign.Envelope{Topic: "signs/loaded", Headers: []callsign.Header{{Name: "n", Value: "3"}}}, []byte{0}))

	var outbox bytes.Buffer
	zip := gzip.NewWriter(&outbox)
	_, err := io.WriteString(zip, readFolder(t, files)["outbox"])
	must(t, errors.Join(err, zip.Close()))
	writeFolder(t, filepath.Join(dir, "killed"), killed)
	writeFolder(t, filepath.Join(dir, "stopped"), snapshot())
	writeFolder(t, dir, disktest.Files{"backup.tar": backup, "outbox.gz": outbox.String(), "bookmark": readFolder(t, files)["bookmark"]})
	transcript := startFleet(t, writeFolder(t, t.TempDir(), killed)).transcribe(readFolder(t, dir), false)
	writeFolder(t, dir, disktest.Files{"transcript.txt": transcript})
}

func (f fleet) replaySigns(bookmarkFile string) *callsign.Subscription {
	sub, err := f.connect("reader").Subscribe(f.Context(), callsign.FromStart(), callsign.BookmarkFile(bookmarkFile),
		callsign.Match(`{"_dest":{"$topic":"signs/#"}}`), callsign.Acks(callsign.AckClient))
	must(f.T, err)
	return sub
}

// transcribe reads all of the features' state. It names the fields that it wants, since
// later releases add more.
func (f fleet) transcribe(fixture disktest.Files, restored bool) string {
	var out strings.Builder
	list := func(path string, args ...string) {
		for _, item := range gjson.Get(f.do(append(args, "--json")...).stdout, path).Array() {
			fmt.Fprintf(&out, "%s: %s\n", strings.Join(args, " "), gjson.Get(item.Raw, "@ugly").Raw)
		}
	}
	const messages = `#.{topic,content_type,headers,sender,body}`
	list(`#.{name,type,key,matcher,backlog,dead,retrying,dropped}`, "durables", "--sort", "name")
	list(`#(last_seq>0)#.{name,user,last_seq}`, "clients")
	list(`#.{name,"filters":filters.#.{filter,qos},will}`, "clients", "sessions")
	list(`#(name=="worker")#.{time,name,user,protocol,cause}`, "clients", "history")
	list(`#.{due,sender,body}`, "delayed")
	list(messages, "durables", "peek", "prices")
	list(`#(topic=="$presence/sensor-late")#.body.@fromstr.{name,online}`, "durables", "peek", "online")

	files := writeFolder(f.T, f.TempDir(), disktest.Files{
		"outbox":   string(testkit.Value(io.ReadAll(testkit.Value(gzip.NewReader(strings.NewReader(fixture["outbox.gz"])))))),
		"bookmark": fixture["bookmark"],
	})
	loader := f.connect("loader", callsign.OutboxFile(filepath.Join(files, "outbox")))
	must(f.T, loader.Flush(f.Context()))
	list(messages, "durables", "peek", "desk.signs")
	fmt.Fprintln(&out, "after the bookmark:", f.next(f.replaySigns(filepath.Join(files, "bookmark"))).Bookmark().Position)
	fmt.Fprintln(&out, "desk.signs starts with a time to live of", f.next(testkit.Value(f.connect("desk").Subscribe(f.Context(), callsign.Durable("signs")))).Envelope().TTL)
	fmt.Fprintln(&out, "latest:", f.gap("any", "latest"))

	for i, round := range rounds {
		list(`#.{body,parked.cause,parked.reason,parked.name,parked.user}`, "durables", "dead", "risk-"+round)
		list(`#.{body,retry.deliveries}`, "durables", "retries", "risk-"+round)
		fmt.Fprintf(&out, "totals %s: %s\n", round, testkit.Value(loader.Map("totals").Get(f.Context(), round)))
		fmt.Fprintf(&out, "away.%s: %s\n", round, f.gap("away", round))
		if !restored { // which forgets the identifiers that were not released
			f.dialMQTT("sensor-"+round, "").retain(uint16(i+1), "sent again")
		}
		again := f.dialMQTT("phone-"+round, "").nextPublish("t/")
		fmt.Fprintf(&out, "phone-%s: %s at QoS %d\n", round, again.Payload, again.QoS)
	}
	screen := f.dialMQTT("screen", "").subscribe()
	fmt.Fprintf(&out, "retained: %s, %s\n", screen.nextPublish("t/").Payload, screen.nextPublish("t/").Payload)
	return out.String()
}

// gap describes the notice with which a durable starts.
func (f fleet) gap(name, durable string) string {
	for _, err := range testkit.Value(f.connect(name).Subscribe(f.Context(), callsign.Durable(durable))).Messages(f.Context()) {
		if gap, ok := errors.AsType[*callsign.GapError](err); ok && gap.Dropped > 0 {
			return fmt.Sprintf("%d dropped, recreated: %t", gap.Dropped, gap.Recreated)
		}
		break
	}
	return "no gap"
}

func TestEveryKindOfStateOpensWhole(t *testing.T) {
	needFixture(t)
	for _, dir := range testkit.Value(filepath.Glob("testdata/format-*/features")) {
		fixture := readFolder(t, dir)
		for _, source := range []string{"killed", "stopped", "backup.tar"} {
			t.Run(dir+"/"+source, func(t *testing.T) {
				t.Parallel()
				data, restored := t.TempDir(), source == "backup.tar"
				if restored {
					run(t, fixture[source], "restore", "--data", data, "-").want(t, 0, `"fleet"`)
				} else {
					writeFolder(t, data, readFolder(t, filepath.Join(dir, source)))
				}
				run(t, "", "verify", "--data", data).want(t, 0, `"fleet": sound`)
				if diff := cmp.Diff(fixture["transcript.txt"], startFleet(t, data).transcribe(fixture, restored)); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}
