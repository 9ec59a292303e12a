//go:build linux

package cluster_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
)

func TestRepair(t *testing.T) {
	skipUnlessNamed(t)
	together(t, map[string]func(*testing.T){
		"a node that is far behind is sent batches": farBehind,
		"a deleted key stays deleted":               viewThroughFailoverAndCopy,
		"a backup restores a cluster":               restoring,
		"a backup has what others hold":             backupThroughAnyNode,
		"a batch of several entries":                largeBatch,
		"a follower's log has the senders":          followerHasSenders,
	})
}

func bytesUnder(dir string) (total int64) {
	for _, size := range files(dir) {
		total += size
	}
	return total
}

func farBehind(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	absent := c.others(owner)[0]
	createDurable(t, owner.Server)
	publish(t, owner.Server, testkit.Lines(1, 10))
	absent.Stop()

	filler, client := fmt.Appendf(nil, `{"text":"%s"}`, randomText()[:mib-100]), c.connect("filler", owner.URL("channel"))
	for range 300 {
		testkit.Must(t, client.PublishAsync(c.context(), filler))
	}
	testkit.Must(t, client.Flush(c.context()))
	testproc.Eventually(t, "the stream to be trimmed without the absent node", func() bool {
		return slowly(bytesUnder(filepath.Join(owner.Data, "cluster")) < 128*mib)
	})
	absent.Start()
	c.awaitCaughtUp(absent)
	if log := absent.Stderr(); !strings.Contains(log, "fetching batches") || strings.Contains(log, "copying the channel") {
		t.Error("the node did not catch up from another's log alone")
	}

	// Its copy must do alone.
	for _, n := range c.all {
		n.Kill()
	}
	drain(t, leave(t, absent), testkit.Lines(1, 10)+string(filler)+"\n")
	if size := bytesUnder(absent.Data); size < 299*mib {
		t.Errorf("the node has copied %d bytes", size)
	}
}

// leave runs a stopped node's data folder as a single server.
func leave(t *testing.T, n *node) *testproc.Server {
	testkit.Must(t, os.RemoveAll(filepath.Join(n.Data, "cluster")))
	alone := testproc.NewServer(t, oneChannel)
	alone.Data = n.Data
	alone.Start()
	return alone
}

func restoring(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	createDurable(t, owner.Server)
	publish(t, owner.Server, testkit.Lines(1, 10))
	backup := filepath.Join(t.TempDir(), "backup.tar")
	owner.Client("backup", backup).Output(t)
	lostFuture := owner.Client("sub", "--from", "now", "--bookmarks", "--count", "1").Start(t)
	lostFuture.Await("a message after the backup arrived", func() bool {
		publish(t, owner.Server, testkit.Lines(99, 99))
		return lostFuture.Printed() > 0
	})
	bookmark := strings.Fields(lostFuture.Output())[0]

	for _, n := range c.all {
		n.Kill()
		testkit.Must(t, os.RemoveAll(n.Data))
	}
	testproc.Command{Args: []string{"restore", "--data", c.all[2].Data, backup}}.Output(t)
	c.start()
	c.all[2].Stop() // so that a node with a copy of the restored files owns them
	publish(t, c.all[0].Server, testkit.Lines(11, 1000))
	drain(t, c.all[1].Server, testkit.Lines(1, 1000))
	if result := c.all[0].Client("sub", "--from", bookmark, "--count", "1").Run(t); !strings.Contains(result.Stderr, "restored") {
		t.Errorf("a bookmark from after the backup gave %+v", result)
	}
}

func backupThroughAnyNode(t *testing.T) {
	const config = "channels: {channel: {replicas: 3}, other: {replicas: 3}}\nmqtt: {channel: channel}\n"
	c := startNodes(t, 4, config)
	holders := c.awaitRest(false).Channels["channel"].Holders
	aside := c.all[slices.IndexFunc(c.all, func(n *node) bool { return !slices.Contains(holders, n.name) })]
	createDurable(t, aside.Server)
	publish(t, aside.Server, lines(1, 1000))
	aside.awaitGauges(gauges{ofChannel("holder"): 0, ofChannel("channel_majority"): 1})
	passesEveryProtocol(c, aside)
	c.awaitReady()
	backup, restored := filepath.Join(t.TempDir(), "backup.tar"), testproc.NewServer(t, config)
	if result := aside.Client("backup", backup).Run(t); result.Code != 0 || !strings.Contains(result.Stderr, "2 channels") {
		t.Fatalf("the backup gave %+v", result)
	}
	testproc.Command{Args: []string{"restore", "--data", restored.Data, backup}}.Output(t)
	restored.Start()
	drain(t, restored, lines(1, 1000))
}

// passesEveryProtocol publishes through a node by MQTT, eFTL and HTTP, and reads all back by each.
func passesEveryProtocol(c *nodes, via *node) {
	t, base := c.t, "http://"+via.Addr+"/channel/v1/"
	const matcher = `{"_dest":"passed"}`
	body := func(protocol string) string { return `{"_dest":"passed","by":"` + protocol + `"}` }
	call := func(method, path, body string) string {
		response, err := http.DefaultClient.Do(testkit.Value(http.NewRequestWithContext(c.context(), method, base+path, strings.NewReader(body))))
		testkit.Must(t, err)
		defer response.Body.Close()
		text := string(testkit.Value(io.ReadAll(response.Body)))
		if response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %s: %s", response.Request.URL, response.Status, text)
		}
		return text
	}
	finish := func(token mqtt.Token) {
		if !token.WaitTimeout(testproc.Patience) {
			t.Fatal("an MQTT call got no answer")
		}
		testkit.Must(t, token.Error())
	}

	call(http.MethodPost, "subscribe/passed?name=curl", matcher)
	sdk, err := eftltest.Connect(via.URL("channel"), eftltest.Options{ClientID: "sdk"})
	testkit.Must(t, err)
	defer sdk.Drop()
	_, err = sdk.Subscribe(eftltest.Call{Durable: "passed", Matcher: matcher})
	testkit.Must(t, err)
	arrivals := make(chan string, 16)
	device := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + via.Addr).SetClientID("device"))
	finish(device.Connect())
	defer device.Disconnect(0)
	finish(device.Subscribe("passed", 1, func(_ mqtt.Client, m mqtt.Message) { arrivals <- string(m.Payload()) }))

	finish(device.Publish("passed", 1, false, body("mqtt")))
	testkit.Must(t, sdk.Publish(body("eftl")))
	call(http.MethodPost, "publish", body("http"))

	got := map[string]string{"HTTP": call(http.MethodGet, "subscribe/passed?name=curl&max=3", "")}
	for range 3 {
		event, err := sdk.Next()
		testkit.Must(t, err)
		got["eFTL"] += string(event.Body)
		select {
		case payload := <-arrivals:
			got["MQTT"] += payload
		case <-c.context().Done():
			t.Fatalf("MQTT delivered only %s", got["MQTT"])
		}
	}
	for protocol, text := range got {
		if senders := regexp.MustCompile(`mqtt|eftl|http`).FindAllString(text, -1); !slices.Equal(senders, []string{"mqtt", "eftl", "http"}) {
			t.Errorf("through a node that does not hold the channel, %s delivered %s", protocol, text)
		}
	}
}

func largeBatch(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	createDurable(t, owner.Server)
	text := strings.Repeat(`{"text":"`+strings.Repeat("x", mib-100)+"\"}\n", 6)
	response, err := http.Post("http://"+owner.Addr+"/channel/v1/publish", "application/x-ndjson", strings.NewReader(text))
	testkit.Must(t, err)
	testkit.Must(t, response.Body.Close())
	if response.StatusCode != http.StatusOK {
		t.Fatalf("the publish ended with %s", response.Status)
	}
	owner.Stop()
	drain(t, c.others(owner)[0].Server, text)
}

func followerHasSenders(t *testing.T) {
	c := startNodes(t, 3, oneChannel)
	owner := c.owner(c.all[0], nil)
	follower := c.others(owner)[0]
	publish(t, owner.Server, lines(1, 3))
	c.awaitCaughtUp(follower)
	follower.Stop()

	b, err := broker.Open(broker.Config{Dir: follower.Data, Replicated: true, Channels: map[string]broker.ChannelConfig{
		"channel": {Rules: channel.Settings{Persistence: channel.Persistent}, RetainAge: time.Hour, RetainBytes: mib},
	}})
	testkit.Must(t, err)
	defer b.Close()
	var sender message.Sender
	testkit.Must(t, b.Channel("channel").Read(message.Ranges{{From: 2, To: 3}}, func(chunk message.Chunk) bool {
		sender = chunk.Senders.Of(2)
		return false
	}))
	if sender.Name != "loader" {
		t.Errorf("the follower's log has the sender %+v", sender)
	}
}
