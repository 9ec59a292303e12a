package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

const jobsChannel = "{orders: {durables: {jobs: {type: shared, match: {_dest: jobs}}, small: {match: {_dest: small}, max_messages: 2}}}}"

func (s site) durable(name string) admin.Durable {
	return testkit.Value(s.api.Durables(s.Context(), admin.Query{Name: name})).Items[0]
}

func (s site) stored() uint64 { return testkit.Value(s.api.Summary(s.Context())).Stored }

func (s site) publish(dest string, count int) {
	s.post("publish", strings.Repeat(fmt.Sprintf(`{"_dest":%q}`, dest), count))
}

// parkJobs makes dead letters of the newest or the oldest messages of the backlog.
func (s site) parkJobs(count int, newest bool) {
	id := s.durable("jobs").ID
	backlog := testkit.Value(s.api.Backlog(s.Context(), id, admin.Query{Limit: admin.MaxLimit})).Items
	if newest {
		backlog = backlog[len(backlog)-count:]
	}
	var letters admin.Letters
	for _, m := range backlog[:count] {
		letters.Positions = append(letters.Positions, m.Position)
	}
	testkit.Value(s.api.Park(s.Context(), id, letters))
}

func (s site) openDurable(name string) {
	s.open("#/orders/durables", "Durables")
	s.open(fmt.Sprint("#/orders/durables/", s.durable(name).ID), name)
}

func (s site) expect(what string, got, want int) {
	s.Helper()
	if got != want {
		s.Errorf("%s: %d, want %d", what, got, want)
	}
}

// doubleClick clicks one place twice, so slowly that the first click's work is over.
func (s site) doubleClick(awaitOutcome func(), selector string, texts ...string) {
	x, y := s.locate(selector, texts...)
	s.do(chromedp.MouseClickXY(x, y))
	awaitOutcome()
	const resting = "main button[aria-disabled=true]:not(.pager button)"
	s.miss(resting)
	s.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2)))
	s.miss(resting)
}

// meanwhile clicks a dialog's button, and changes the server before the call arrives.
func (s site) meanwhile(path, button string, change func()) {
	arrived, release := s.front.hold(s.T, path)
	s.click("dialog button", button)
	<-arrived
	change()
	release()
}

// steps runs each on the same site, until one fails.
func (s site) steps(steps ...step) {
	for _, step := range steps {
		passed := s.Run(step.name, func(t *testing.T) {
			own := s
			own.T = t
			step.run(own)
		})
		if !passed {
			return
		}
	}
}

type step struct {
	name string
	run  func(site)
}

func TestAnActionDoesWhatWasConfirmed(t *testing.T) {
	enterSite(t, jobsChannel).steps(
		step{"a double click publishes once", publishOnce},
		step{"a double click requeues one letter", requeueOnce},
		step{"discarding all spares later letters", discardWhatWasCounted},
		step{"a dialog follows its page", followPage},
	)
}

func TestAnActionSaysWhatCameOfIt(t *testing.T) {
	needFull(t)
	enterSite(t, jobsChannel).steps(
		step{"a purge spares what arrives later", purgeWhatWasCounted},
		step{"cancelling all spares later messages", cancelWhatWasCounted},
		step{"a name that has grown is deleted only on a second word", deleteGrownName},
		step{"a publish that is partly refused says so", publishPartly},
		step{"a publish without an answer says so", publishUnanswered},
		step{"an error in JSON has its line", publishMalformed},
	)
}

func publishOnce(s site) {
	s.visit("Messages")
	s.choose("message", `{"n":1}`)
	s.doubleClick(func() { s.see(".outcome", "Published 1 message") }, "button", "Publish")
	s.expect("stored after a double click", int(s.stored()), 1)

	arrived, release := s.front.hold(s.T, "/publish")
	s.click("button", "Publish")
	<-arrived
	s.press(kb.Enter)
	release()
	s.see(".outcome", "Published 1 message")
	s.miss("button[aria-disabled=true]")
	s.expect("stored after a second press", int(s.stored()), 2)
}

func requeueOnce(s site) {
	s.publish("jobs", 40)
	s.parkJobs(23, true)
	s.openDurable("jobs")
	s.doubleClick(func() { s.see(".pager", "of 22") }, "td button", "Requeue")
	s.expect("dead letters", s.durable("jobs").Dead, 22)
}

func discardWhatWasCounted(s site) {
	s.click("button", "Discard all…")
	s.see("dialog[open]", "22 dead letters")
	s.meanwhile("/discard", "Discard", func() {
		s.miss("dialog button", "Cancel")
		s.press(kb.Escape + kb.Escape)
		s.see("dialog[open]", "Waiting for the server")
		s.parkJobs(5, false)
	})
	s.see("dialog[open]", "27 dead letters", "from the 22 confirmed to 27", "nothing was changed")
	s.photograph("outgrown")
	s.expect("dead letters after the refusal", s.durable("jobs").Dead, 27)

	s.meanwhile("/discard", "Discard", func() {
		s.publish("jobs", 3)
		s.parkJobs(3, true)
	})
	s.see("#toast", "Discarded 27 dead letters")
	s.expect("dead letters", s.durable("jobs").Dead, 3)
}

func followPage(s site) {
	s.click("button", "Purge…")
	s.see("dialog[open]", "13 messages")
	s.publish("jobs", 1)
	s.refresh()
	s.see("dialog[open]", "14 messages")
	evaluate[bool](s.browser, "history.back(), true")
	s.see("h1", "Durables")
	s.miss("dialog[open]")
}

func purgeWhatWasCounted(s site) {
	s.publish("jobs", 4)
	s.openDurable("jobs")
	s.click("button", "Purge…")
	s.meanwhile("/purge", "Purge", func() { s.publish("jobs", 2) })
	s.see("#toast", "Purged 4 messages")
	s.expect("the backlog", s.backlog("jobs"), 2)
}

func cancelWhatWasCounted(s site) {
	s.post("publish?delay=2h", `{"n":1} {"n":2}`)
	s.visit("Delayed")
	s.click("button", "Cancel all…")
	s.meanwhile("/cancel", "Cancel 2 messages", func() { s.post("publish?delay=1h", `{"n":3}`) })
	s.see("#toast", "Cancelled 2 delayed messages")
	s.await("document.querySelectorAll('tbody tr').length === 1")
	s.see("tr", `{"n":3}`)
}

func deleteGrownName(s site) {
	s.create(s.connect("desk"), "fills", `{"_dest":"fills"}`)
	s.publish("fills", 2)
	s.open("#/orders/clients/desk", "desk")
	s.click("button", "Delete…")
	s.see("dialog[open]", "1 durable", "2 messages")
	s.meanwhile("/delete", "Delete", func() { s.publish("fills", 1) })
	s.see("dialog[open]", "nothing was changed")
	s.click("dialog label", "Include messages")
	s.meanwhile("/delete", "Delete", func() { s.publish("fills", 1) })
	s.see("#toast", "Deleted the name and 4 messages")

	s.create(s.connect("desk"), "fills", `{"_dest":"fills"}`)
	s.openDurable("desk.fills")
	s.click("button", "Delete…")
	s.miss("dialog label")
	s.publish("fills", 1)
	s.click("dialog label", "Include messages") // with no failure first
	s.meanwhile(fmt.Sprint("/durables/", s.durable("desk.fills").ID), "Delete", func() { s.publish("fills", 1) })
	s.see("#toast", "Deleted the durable and 2 messages")
}

func publishPartly(s site) {
	s.visit("Messages")
	s.choose("message", strings.Repeat(`{"_dest":"small"}`, 3)+`{"_dest":"other"}`)
	s.click("button", "Publish")
	s.see(".outcome", "Published 3 of 4 messages", "number 3.", "limit of 2")
	s.photograph("partly-refused")
}

func publishUnanswered(s site) {
	s.front.on("/publish", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusGatewayTimeout)
	})
	s.choose("message", `{"n":1}`)
	s.click("button", "Publish")
	s.see(".outcome", "504", "may have been published")
	s.front.intercept.Store(nil)
}

func publishMalformed(s site) {
	s.choose("message", "{\n  \"a\": 1,\n  \"b\": oops\n}")
	s.click("button", "Publish")
	s.see(".outcome", "line 3")
	s.choose("topic", "notes")
	s.click("button", "Publish")
	s.see(".outcome", "one JSON object")
}
