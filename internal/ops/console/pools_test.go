package console_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/chromedp/chromedp/kb"
	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// post calls the HTTP interface as mia, and returns the receipts of any messages in the reply.
func (s site) post(call, body string) (receipts []string) {
	s.Helper()
	root := url.URL{Scheme: "http", Host: s.server.Addr(), User: url.UserPassword("mia", password)}
	response, err := http.Post(root.String()+"/orders/v1/"+call, "", strings.NewReader(body))
	testkit.Must(s, err)
	defer response.Body.Close()
	var reply struct{ Messages []struct{ Receipt string } }
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusOK {
		s.Fatalf("%s: %s (%v)", call, response.Status, err)
	}
	for _, m := range reply.Messages {
		receipts = append(receipts, m.Receipt)
	}
	return receipts
}

func (s site) ranNoMarkup() {
	s.await("!document.querySelector('main img, dialog img') && document.title !== 'run'")
}

func (b browser) choose(name, value string) {
	b.await(fmt.Sprintf("(e => { e.value = %q; return e.dispatchEvent(new Event('change')) })(document.forms[0].elements[%q])", value, name))
}

func publishEnvelopes(s site) {
	s.click(".watch input")
	s.await("document.activeElement.select() || true")
	s.press(kb.Delete + kb.Enter)
	s.see(".state", "Watching")
	s.post("publish?envelope=true&name=camera", fmt.Sprintf(`{"topic":%[1]q,"content_type":%[1]q,"headers":{"body":%[1]q,"body":"}"},"correlation_base64":"cmVxLTc=","body_base64":"iVBORw0KGgoAAAAN"}
		{"delete":true,"body":{"2":1,"1":{"body":{}},"id":9007199254740993}} {"topic":"ping"}`, markup))
	s.see("td", markup, "from camera as mia", "correlation req-7", `"body":"}"`, "binary, 12 B", "89 50 4e 47")
	s.see("td", "delete", `{"2":1,"1":{"body":{}},"id":9007199254740993}`)
	s.see("td", "ping", "No body")
	s.click("td button", "Open")
	s.see("dialog[open] pre", "0000  89 50", ".PNG")
	s.photograph("binary")
	s.press(kb.Enter)

	s.choose("format", "text")
	s.choose("message", "é"+markup)
	s.choose("topic", "notes")
	s.choose("headers", "region: eu\n\ntrace=a:b")
	s.choose("ttl", "1h")
	s.click("label", "Retain")
	s.click("button", "Publish")
	s.see("td", "notes", "retained", "from ops", `{"region":"eu","trace":"a:b"}`, "ttl 1h", "text, 55 B", "é"+markup)
	s.photograph("envelopes")
	s.ranNoMarkup()
}

func seeFailures(s site) {
	const fetch = "fetch/risk?type=shared&key=account&name=Risk-2&envelope=true"
	s.post(fetch, "")
	s.post("publish?name=gateway", strings.Repeat(`{"_dest":"orders","account":"A7"}`, 3)+`{"_dest":"orders","account":"Z9"}`)
	receipts := s.post(fetch, "")
	s.post("release?delay=1h&reason=no+limit&receipt="+receipts[0], "")
	s.post("reject?receipt="+receipts[1]+"&reason="+url.QueryEscape(markup), "")
	s.visit("Overview")
	s.see(".notice", "1 message waiting for a retry")
	s.click(".notice a", "See which")
	s.click("tbody tr:first-child td", "1 stuck")
	s.see("tr", "rejected", markup, "by Risk-2 as mia", "Z9")
	s.see(".card", "Stuck keys", `"A7"`, "retry in 59m", "no limit")
	s.see(".card", "Waiting for a retry", "in 59m", "no limit", "from gateway")
	s.photograph("failures")
	s.ranNoMarkup()
	s.click("td button", "Retry now")
	s.see("#toast", "Ended the wait of 1 message")
	s.miss(".card", "Waiting for a retry")
	s.click("td button", "Park…")
	s.click("dialog button", "Park")
	s.see("tr", "parked by hand", "by ops", "A7")
	s.click("button", "Rewind…")
	s.press("10m" + kb.Enter)
	s.see("#toast", "Rewound")
}

func cancelDelayed(s site) {
	s.post("publish?delay=2h", `{"_dest":"reminders","n":1}`)
	s.post("publish?delay=30d", `{"_dest":"reminders","n":2}`)
	s.visit("Delayed")
	s.see("tr", "in 29d", `"n":2`)
	s.photograph("delayed")
	s.click("td button", "Cancel…")
	s.click("dialog button", "Cancel 1 message")
	s.see("#toast", "Cancelled 1 delayed message")
	if left := testkit.Value(s.api.Messages(s.Context(), admin.DelayedMessages, admin.Query{})).Items; len(left) != 1 || !strings.Contains(left[0].Body, `"n":2`) {
		s.Errorf("what is left is %+v", left)
	}
}

// connectMQTT starts a lasting session, from one of this machine's loopback addresses.
func (s site) connectMQTT(name, from string) paho.Client {
	local := &net.TCPAddr{IP: net.ParseIP(from)}
	probe, err := net.ListenTCP("tcp", local)
	if err != nil {
		s.Skipf("this test needs the loopback address %s: %v", from, err)
	}
	testkit.Must(s, probe.Close())
	c := paho.NewClient(paho.NewClientOptions().AddBroker("tcp://"+s.server.Addr()).SetDialer(&net.Dialer{LocalAddr: local}).
		SetClientID(name).SetCleanSession(false).SetAutoReconnect(false).SetUsername("mia").SetPassword(password).SetWill("gone/"+name, "", 1, false))
	s.Cleanup(func() { c.Disconnect(0) })
	s.finish(c.Connect())
	return c
}

func (s site) finish(call paho.Token) {
	s.Helper()
	<-call.Done()
	testkit.Must(s, call.Error())
}

func seeSession(s site) {
	s.finish(s.connectMQTT("sensor-7", "127.0.0.1").SubscribeMultiple(map[string]byte{"commands/7/#": 1, markup: 2}, nil))
	s.visit("MQTT")
	s.see("tr", "sensor-7", "online", "Never expires", "commands/7/#", markup, "gone/sensor-7")
	s.ranNoMarkup()
	s.click("main a", "sensor-7")
	s.see(".card", "MQTT session", "Never expires", "will on gone/sensor-7", "commands/7/#", markup)
	s.see("tr", "sensor-7.$session", "MQTT filters")
	s.photograph("session")
	s.ranNoMarkup()
}
