package console_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

var everySection = []string{"Overview", "Messages", "Durables", "Delayed", "Clients", "MQTT", "Takeovers", "Disconnects", "Refusals"}

const tourChannels = `
  orders:
    templates: {default: {}, shared: {max_deliveries: 2}, last-value: {}}
    durables: {audit: {type: standard, match: {_dest: cancels}}}
    access: [{publish: ["#"], subscribe: ["#"], deny: ["secrets/#"]}, {groups: [admin], watch: ["#"]}]
  telemetry: {}
  live: {persistence: none}`

// TestTour photographs every view of a new server, and again after a minute of traffic.
// docs/images has its overview-1440-light.png and one-risk-1440-light.png, made with the fonts
// Inter and JetBrains Mono.
func TestTour(t *testing.T) {
	if *screenshots == "" {
		t.Skip("takes a minute; give -screenshots FOLDER")
	}
	s := openSite(t, tourChannels)
	signIn(s)
	photographSections := func(prefix string) {
		for _, section := range everySection {
			s.visit(section)
			if section == "Messages" && prefix == "" {
				s.click(".watch input")
				s.press(`{"sym": "ACME", "qty": 900}` + "\r")
				s.await("document.querySelectorAll('tbody tr').length > 5")
				s.click("button", "Pause")
			}
			s.photograph(prefix + strings.ToLower(section))
		}
	}
	s.open("#/ordres", "No such channel")
	s.photograph("missing")
	s.open("#/telemetry", "telemetry")
	photographSections("empty-")

	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	s.open("#/orders", "orders")
	s.startTraffic(ctx, &traffic)
	s.addTroubles()
	time.Sleep(*tourLength)
	photographSections("")
	for _, stop := range [][2]string{{"Clients", "Blotter-desk7"}, {"Clients", "pump-7"}, {"Durables", "risk"}, {"Durables", "prices"}} {
		s.visit(stop[0])
		s.click("main a", stop[1])
		s.see("h1", stop[1])
		s.miss(".state", "Loading")
		s.photograph("one-" + strings.ToLower(stop[1]))
	}
}

// addTroubles gives every list an entry, on a site with tourChannels.
func (s site) addTroubles() {
	const fetch = "fetch/risk?type=shared&key=account&name=Risk-2&envelope=true&matcher=" + `%7B"_dest":"checks"%7D`
	s.post(fetch, "")
	s.post("publish?name=Checker", strings.Repeat(`{"_dest":"checks","account":"A7","qty":300}`, 3)+`{"_dest":"checks","account":"Z9","qty":100}`)
	receipts := s.post(fetch, "")
	s.post("release?delay=1h&reason=no+limit+is+set&receipt="+receipts[0], "")
	s.post("reject?reason=no+such+account&receipt="+receipts[1], "")
	s.post("publish?delay=2h", `{"_dest":"reminders","order":1042,"text":"Confirm the allocation"}`)
	s.post("publish?delay=30d&envelope=true", `{"topic":"reports/monthly","content_type":"image/png","body_base64":"iVBORw0KGgoAAAAN"}`)
	s.connectMQTT("pump-8", "127.0.0.1").Disconnect(1000)
	pump := s.connectMQTT("pump-7", "127.0.0.1")
	s.finish(pump.SubscribeMultiple(map[string]byte{"commands/pump-7/#": 1, "firmware/+/stable": 1, "secrets/keys": 1}, nil))
	for _, host := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.2"} {
		s.connectMQTT("Pricer", host)
	}
	if _, err := callsign.Connect(s.Context(), s.server.URL("orders"), callsign.Name("Blotter-desk9"), callsign.User("mia", "wrong")); err == nil {
		s.Fatal("a wrong password was accepted")
	}
}

func (s site) startTraffic(ctx context.Context, traffic *sync.WaitGroup) {
	began, gateway := time.Now(), s.connect("Gateway-10.0.4.17")
	// A consumer handles messages until it has been going for as long as given.
	consume := func(name string, lasting time.Duration, options ...callsign.SubscribeOption) {
		c := s.connect(name)
		sub := testkit.Value(c.Subscribe(ctx, options...))
		traffic.Go(func() {
			for m, err := range sub.Messages(ctx) {
				if err != nil || time.Since(began) > lasting {
					break
				}
				if strings.Contains(string(m.Body), `"qty":0`) && strings.HasPrefix(name, "Settler") {
					_ = m.Release() // it fails only once the tour is over
				}
			}
			_ = c.Close(ctx)
		})
	}
	fills := callsign.Match(`{"_dest":"fills"}`)
	consume("Blotter-desk7", 30*time.Second, callsign.Durable("fills"), fills)
	consume("Blotter-desk2", time.Hour, callsign.Durable("fills"), fills)
	consume("Ticker-floor3", time.Hour, callsign.Durable("prices"), callsign.Type(callsign.LastValue), callsign.Key("sym"), fills)
	for i := range 3 {
		consume(fmt.Sprint("Settler-10.0.6.", i+21), time.Hour, callsign.Durable("settlement"), callsign.Type(callsign.Shared), fills)
	}
	s.create(s.connect("Risk-eod"), "large", `{"qty":{"$gte":800}}`)
	traffic.Go(func() {
		for n := 1; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			elapsed := time.Since(began).Seconds()
			for range int(300 + 110*math.Sin(elapsed/7) + 50*math.Sin(elapsed/2)) {
				dest, qty := [...]string{"fills", "fills", "fills", "orders", "orders", "orders", "cancels"}[rand.N(7)], 100+rand.N(9)*100
				n++
				if n%100_000 == 0 {
					dest, qty = "fills", 0
				}
				_ = gateway.PublishAsync(ctx, fmt.Appendf(nil, `{"_dest":%q,"order":%d,"sym":%q,"qty":%d,"px":%.2f}`,
					dest, n, [...]string{"ACME", "BOLT", "CRUX", "DYNA"}[rand.N(4)], qty, 40+rand.Float64()))
			}
		}
	})
}
