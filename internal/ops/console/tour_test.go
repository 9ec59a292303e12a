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

	"github.com/chromedp/chromedp"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
	"github.com/callsign-mq/callsign/internal/testing/testproc"
	"github.com/callsign-mq/callsign/server"
)

// TestTour photographs every view of a server that has had a minute of traffic.
// docs/images/console.png is its overview-light.png.
func TestTour(t *testing.T) {
	if *screenshots == "" {
		t.Skip("takes a minute; give -screenshots FOLDER")
	}
	s := openSite(t, `
  orders:
    templates: {default: {}, shared: {max_deliveries: 2}, last-value: {}}
    durables: {audit: {type: standard, match: {_dest: cancels}}}
  telemetry: {}
  live: {persistence: none}`)
	signIn(s)
	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	s.startTraffic(ctx, &traffic)
	s.await("location.hash = '#/orders'")
	for _, name := range []string{"Pricer", "Pricer", "Pricer", "Pricer", "Risk-eod", "Risk-eod"} {
		time.Sleep(9 * time.Second)
		s.connect(name)
	}

	s.do(chromedp.EmulateViewport(1440, 1010), chromedp.Sleep(2500*time.Millisecond))
	s.photograph("overview")
	for _, stop := range [][2]string{{"Clients", "Blotter-desk7"}, {"Durables", "settlement"}, {"Takeovers"}, {"Disconnects"}} {
		s.visit(stop[0])
		s.photograph(strings.ToLower(stop[0]))
		if stop[1] != "" {
			s.click("main a", stop[1])
			s.see("h1", stop[1])
			s.photograph(strings.ToLower(strings.TrimSuffix(stop[0], "s")))
		}
	}
	s.visit("Messages")
	s.click(".watch input")
	s.press(`{"sym": "ACME"}` + "\r")
	s.await("document.querySelectorAll('tbody tr').length > 20")
	s.photograph("messages")
	s.visit("Overview")
	s.do(chromedp.EmulateViewport(420, 900))
	s.photograph("narrow")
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
	consume("Ticker-floor3", time.Hour, callsign.Durable("prices"), callsign.Type(callsign.LastValue), callsign.Key("sym"))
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

func TestClusterViewShowsOwnersAndALostNode(t *testing.T) {
	if *screenshots == "" {
		t.Skip("waits for elections; give -screenshots FOLDER")
	}
	peers := []string{testproc.FreeAddr(t), testproc.FreeAddr(t), testproc.FreeAddr(t)}
	var nodes []*server.Server
	for i, peer := range peers {
		nodes = append(nodes, server.StartTestWith(t, server.Options{Config: fmt.Sprintf(
			"cluster:\n  node: %c\n  listen: %s\n  peers: [%s]\n  secret: the same on every node", 'a'+i, peer, strings.Join(peers, ", "))}))
	}
	b := openBrowser(t, "http://"+nodes[0].Addr()+"/#/channel/cluster")
	const owners = "[...document.querySelectorAll('.badge')].filter(e => e.textContent === 'owner').length === 3"
	b.await(owners + " && document.querySelectorAll('.state[data-tone=good]').length === 3")
	testkit.Value(0, nodes[2].Close())
	b.see("tr", peers[2], "unreachable", "0 channels")
	b.await(owners)
	b.photograph("cluster")
	b.visit("Overview")
	b.see(".heading", "on node")
}
