package metrics_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/server"
)

func TestMetricsCountAndNoClientAddsASeries(t *testing.T) {
	ctx := t.Context()
	srv := server.StartTestWith(t, server.Options{
		Config: "channels: {orders: {durables: {audit: {type: standard, max_messages: 5, when_full: refuse}}}}",
	})
	scrape := func() string {
		response, err := http.Get("http://" + srv.Addr() + "/metrics")
		testkit.Must(t, err)
		defer response.Body.Close()
		return string(testkit.Value(io.ReadAll(response.Body)))
	}
	before := scrape()

	c := testkit.Value(callsign.Connect(ctx, srv.URL("orders"), callsign.Name("desk")))
	sub := testkit.Value(c.Subscribe(ctx, callsign.Durable("fills"), callsign.Acks(callsign.AckClient), callsign.Window(1)))
	for seq := range uint64(6) {
		if _, err := c.PublishSeq(ctx, seq+1, []byte(`{}`)); (err != nil) != (seq == 5) {
			t.Fatalf("message %d: %v", seq+1, err)
		}
	}
	for m, err := range sub.Messages(ctx) {
		testkit.Value(m, err).Ack()
		break
	}
	testkit.Value(0, sub.Sync(ctx))
	successor := testkit.Value(callsign.Connect(ctx, srv.URL("orders"), callsign.Name("desk")))
	defer successor.Close(ctx)
	testkit.Value(successor.PublishSeq(ctx, 2, []byte(`{}`)))

	after := scrape()
	for series, value := range map[string]int{
		`published_messages_total{channel="orders"}`:                  5,
		`refused_messages_total{channel="orders"}`:                    1,
		`duplicate_messages_total{channel="orders"}`:                  1,
		`delivered_messages_total{channel="orders"}`:                  2,
		`acknowledged_messages_total{channel="orders"}`:               1,
		`connections{channel="orders"}`:                               1,
		`backlog_messages{channel="orders"}`:                          9,
		`largest_backlog_messages{channel="orders"}`:                  5,
		`durable_backlog_messages{channel="orders",durable="audit"}`:  5,
		`disconnects_total{cause="name taken over",channel="orders"}`: 1,
		`lost_messages_total{cause="drop_oldest",channel="orders"}`:   0,
		`channel_up{channel="orders"}`:                                1,
	} {
		if want := fmt.Sprintf("\ncallsign_%s %d\n", series, value); !strings.Contains(after, want) {
			t.Errorf("missing:%s", want)
		}
	}
	if strings.Contains(after, `commit_seconds_count{channel="orders"} 0`) {
		t.Error("no commit was timed")
	}
	if was, is := strings.Count(before, "\ncallsign_"), strings.Count(after, "\ncallsign_"); was != is {
		t.Errorf("clients took the series from %d to %d", was, is)
	}
	if problems := testkit.Value(promlint.New(strings.NewReader(after)).Lint()); len(problems) > 0 {
		t.Error(problems)
	}
	if t.Failed() {
		t.Log(after)
	}
}
