package channel

import (
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/codec"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/message"
)

var byTopics = Protocol{Name: "topics"}

// A topicClient is one connection with a topic session. It does an edge's part with the
// messages on StreamSub.
type topicClient struct {
	rig     *rig
	session *Session
	opened  TopicSessionOpened
	table   FilterTable
	seen    []any // arrivals and other events, not looked at yet
}

// An arrival is a message from StreamSub.
type arrival struct {
	Selection
	id       ExchangeID
	position message.Position
	body     string
	sent     bool
}

func (c *topicClient) Post(event Event) {
	switch e := event.(type) {
	case Welcome:
	case TopicSessionOpened:
		c.opened = e
	case TableUpdate:
		c.table.Apply(e)
	case Deliver:
		if e.Sub != StreamSub {
			c.seen = append(c.seen, e)
			return
		}
		number := e.Number
		for p, m := range c.rig.messagesAt(e.Positions) {
			selection, sent := c.table.Select(p, m)
			if len(selection.Identifiers) > c.table.MostIdentifiers() {
				c.rig.t.Fatalf("%v are more identifiers than the table has said", selection.Identifiers)
			}
			selection.Identifiers = slices.Clone(selection.Identifiers)
			c.seen = append(c.seen, arrival{selection, StreamID(number), p, string(m.Body), sent})
			number++
		}
	default:
		c.seen = append(c.seen, e)
	}
}

func (r *rig) messagesAt(positions message.Ranges) iter.Seq2[message.Position, *message.Message] {
	return func(yield func(message.Position, *message.Message) bool) {
		for _, b := range r.log {
			if b.Range().To <= positions[0].From || b.First >= positions.End() {
				continue
			}
			for p, m := range b.All() {
				if positions.Contains(p) && !yield(p, m) {
					return
				}
			}
		}
	}
}

func (r *rig) openAs(l Logon, cmd OpenTopicSession) *topicClient {
	r.runIDs++
	l.RunID, l.Protocol = r.runIDs, byTopics
	c := &topicClient{rig: r}
	c.session = r.Logon(r.ReadAhead(l), c)
	return c.do(cmd)
}

// lasting connects with a session that never expires.
func (r *rig) lasting(name string) *topicClient {
	return r.openAs(Logon{Name: name}, OpenTopicSession{Expiry: Forever})
}

// passing connects with a session that ends with the connection.
func (r *rig) passing(name string) *topicClient {
	return r.openAs(Logon{Name: name}, OpenTopicSession{Clean: true})
}

func (c *topicClient) do(commands ...Command) *topicClient {
	for _, cmd := range commands {
		c.rig.doAll(c.session, cmd)
	}
	for c.rig.commit(); c.rig.Busy(); {
		c.rig.commit()
	}
	return c
}

func (c *topicClient) drop() {
	c.rig.Logoff(c.session, fault.New(fault.Disconnected, "the test dropped it"))
	c.rig.commit()
}

func on(topic string, g Guarantee) FilterRequest {
	return FilterRequest{Filter: Filter{Name: topic, Topic: topic, Guarantee: g}}
}

func inGroup(group, topic string) FilterRequest {
	name := group + ":" + topic
	return FilterRequest{Filter: Filter{Name: name, Topic: topic, Guarantee: ExactlyOnce, Durable: name, Type: api.Shared, Temporary: true}}
}

// add adds filters that must be accepted.
func (c *topicClient) add(filters ...FilterRequest) *topicClient {
	c.rig.t.Helper()
	c.do(AddFilters{Filters: filters})
	answers := 0
	c.seen = slices.DeleteFunc(c.seen, func(event any) bool {
		added, isAnswer := event.(FiltersAdded)
		for _, result := range added.Results {
			answers++
			c.rig.must(asError(result.Err))
		}
		return isAnswer
	})
	if answers != len(filters) {
		c.rig.t.Fatalf("%d filters got %d results", len(filters), answers)
	}
	return c
}

func ids(list ...ExchangeID) (runs IDRuns) {
	for _, id := range list {
		runs = runs.Append(id)
	}
	return runs
}

func (runs IDRuns) list() (list []ExchangeID) {
	for _, run := range runs {
		for i := range run.Count {
			list = append(list, run.First+ExchangeID(i))
		}
	}
	return list
}

func (c *topicClient) complete(list ...ExchangeID) *topicClient {
	return c.do(CompleteDeliveries{ids(list...)})
}

// expect checks all that has come since the last look. An arrival reads "id topic=body guarantee".
func (c *topicClient) expect(want ...string) *topicClient {
	c.rig.t.Helper()
	var got []string
	for _, event := range c.seen {
		got = append(got, describeTopicEvent(event))
	}
	if !slices.Equal(got, want) {
		c.rig.t.Fatalf("got  %q\nwant %q\nin full: %+v", got, want, c.seen)
	}
	c.seen = nil
	return c
}

func (c *topicClient) skip() *topicClient {
	c.seen = nil
	return c
}

func describeTopicEvent(event any) string {
	switch e := event.(type) {
	case arrival:
		if !e.sent {
			return fmt.Sprintf("%d not sent", e.id)
		}
		text := fmt.Sprintf("%d %s=%s %d", e.id, e.Topic, e.body, e.Guarantee)
		text += map[bool]string{true: " retained"}[e.Retain] + map[bool]string{true: " again"}[e.Again]
		if len(e.Identifiers) > 0 {
			text += fmt.Sprint(" ", e.Identifiers)
		}
		return text
	case DeliveriesConfirmed:
		return fmt.Sprint("confirmed ", e.IDs.list())
	case FiltersRemoved:
		return fmt.Sprint("removed ", e.Found)
	case FilterJoined:
		return fmt.Sprintf("joined %d %d", e.Sub, e.Guarantee)
	case FiltersAdded:
		if err := e.Results[0].Err; err != nil {
			return "refused: " + err.Code.Error()
		}
	}
	return describeEvent(event.(Event))
}

// onTopics makes messages from "topic=body" texts.
func onTopics(envelope message.Envelope, texts ...string) (b message.Block) {
	for _, text := range texts {
		var body string
		envelope.Topic, body, _ = strings.Cut(text, "=")
		b = b.AppendEnveloped(&envelope, []byte(body))
	}
	return b
}

func (r *rig) publishBlock(b message.Block) {
	r.t.Helper()
	c := r.connect(Logon{Protocol: http}).do(PublishOp(0, b))
	for _, e := range c.events {
		r.must(asError(e.(Published).Err))
	}
	r.Logoff(c.session, fault.New(fault.Closed, "done"))
	r.commit()
}

func (r *rig) post(texts ...string) { r.publishBlock(onTopics(message.Envelope{}, texts...)) }

func (r *rig) postRetained(texts ...string) {
	r.publishBlock(onTopics(message.Envelope{Traits: message.Retain}, texts...))
}

func willOf(text string, delay time.Duration) *Will {
	entry, _, _ := onTopics(message.Envelope{}, text).Next()
	return &Will{entry, delay}
}

// eventfulTopics leaves every kind of record and entry of topic sessions behind.
func eventfulTopics(r *rig) {
	r.postRetained("t/a=1", "t/b=2", "t/c=3")
	r.publishBlock(onTopics(message.Envelope{Traits: message.Retain, TTL: time.Minute}, "t/short=4"))
	c := r.openAs(Logon{Name: "device", Window: 3}, OpenTopicSession{Expiry: Forever, Will: willOf("w=gone", 2*time.Hour)})
	c.add(on("t/#", ExactlyOnce), on("u/+", AtLeastOnce), inGroup("g", "u/#"))
	r.post("u/1=5", "t/d=6")
	c.do(ConfirmDeliveries{ids(2)}, RemoveFilters{Names: []string{"u/+"}}, PublishOnce{PublishOp(0, onTopics(message.Envelope{}, "v=7")), 9})
	r.passing("visitor").add(on("#", AtMostOnce)).drop()
}

// exerciseTopics is the part of exercise for topic sessions.
func exerciseTopics(c *Channel) {
	s := c.Logon(Logon{Name: "device", Protocol: byTopics, RunID: 3}, new(client))
	all := IDRuns{{1, StreamIDs}}
	for _, cmd := range []Command{
		OpenTopicSession{Expiry: time.Hour}, AddFilters{Filters: []FilterRequest{on("t/+", AtLeastOnce)}}, ConfirmDeliveries{all},
		CompleteDeliveries{all}, ReleaseIDs{all}, RemoveFilters{Names: []string{"t/#", "g:u/#"}},
	} {
		for rest := c.Do(s, cmd); rest != nil; {
			rest = c.Do(s, rest())
		}
		c.dispatch()
	}
	c.Logoff(s, fault.New(fault.Closed, "done"))
}

// dumpTopics is the part of dump for topic sessions and retained messages.
func dumpTopics(out io.Writer, c *Channel) {
	for _, key := range slices.Sorted(maps.Keys(c.topics.sessions)) {
		t := c.topics.sessions[key]
		fmt.Fprintf(out, "%q %+v %+v\n", key, t.topicStatus, t.will)
		filters := t.filters.temporary()
		if t.lasting {
			filters = slices.Concat(t.filters, t.past)
			fields := codec.Encoder(nil)
			t.stream.fields(fields)
			fmt.Fprintf(out, "%d %d %v %d %v %v %x\n", t.textBytes, t.joining, t.inUse, t.next, t.open, t.confirmed, fields.Buffer())
		}
		for _, f := range filters {
			fmt.Fprintln(out, f.Filter, f.from, f.until)
			if f.retained != nil {
				fmt.Fprintln(out, f.retained.Within(message.Range{To: c.head}))
			}
		}
	}
	retained := &c.topics.retained
	for _, name := range slices.Sorted(maps.Keys(retained.byTopic)) {
		fmt.Fprintln(out, *retained.at(retained.byTopic[name]))
	}
	fmt.Fprintln(out, c.topics.joins, retained.expiring, retained.positions.Within(message.Range{To: c.head}))
}
