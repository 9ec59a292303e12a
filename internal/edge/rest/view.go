package rest

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net/http"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/jsonscan"
	"github.com/callsign-mq/callsign/internal/base/message"
	"github.com/callsign-mq/callsign/internal/base/notation"
	"github.com/callsign-mq/callsign/internal/broker"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/core/match"
	"github.com/callsign-mq/callsign/internal/edge"
	"github.com/callsign-mq/callsign/internal/edge/eftlcode"
)

// viewWindow lets a view that keeps up have every change of a large batch.
const viewWindow = 1 << 16

// readViewParameters follows readParameters, which has refused unknown and repeated ones.
func (x *exchange) readViewParameters() *fault.Error {
	query := x.r.URL.Query()
	x.call.Durable, x.call.Where = query.Get("durable"), query.Get("where")
	if x.call.Durable != "" { // without notices, a page would keep the rows of keys that have gone
		x.call.Where = cmp.Or(x.call.Where, "{}")
	}
	if interval := query.Get("conflate"); interval != "" {
		var err error
		if x.call.Conflate, err = notation.ParseDuration(interval); err != nil {
			return fault.New(fault.BadRequest, "conflate is %.40q; %v", interval, err)
		}
	}
	return nil
}

// watchValues streams a last-value durable.
func (x *exchange) watchValues() *fault.Error {
	x.call.Type = cmp.Or(x.call.Type, api.LastValue)
	if x.call.Type != api.LastValue {
		return fault.New(fault.BadRequest, "watch takes only a last-value durable; use fetch for others")
	}
	if x.from != "" {
		var err *fault.Error
		if x.call.From, err = edge.ParseFrom("from", x.from); err != nil {
			return err
		}
	}
	return x.streamValues(channel.Subscribe{Sub: theSub, Call: x.call, Window: viewWindow, AcksGaps: true})
}

// Observe streams an administrator's view of a last-value durable, as watch does with
// envelope=true. It takes the parameters where and conflate. It returns an error only if it
// has not replied.
func Observe(w http.ResponseWriter, r *http.Request, env edge.Env, id channel.DurableID) *fault.Error {
	x := &exchange{w: w, r: r, env: env, route: route{code: eftlcode.Subscribe, parameters: []string{"where", "conflate"}}}
	x.envelope = true
	if err := cmp.Or(x.readParameters(), x.readViewParameters()); err != nil {
		return err
	}
	return x.streamValues(channel.Observe{Sub: theSub, Window: viewWindow, Durable: id, Where: x.call.Where, Conflate: x.call.Conflate})
}

func (x *exchange) streamValues(subscribe channel.Command) *fault.Error {
	// The session needs the envelopes in any case, for the keys and to tell the notices.
	inForm := x.envelope
	x.envelope = true
	s, err := x.logOn("")
	if err != nil {
		return err
	}
	defer s.close()
	s.core.Credit(theSub, creditBytes)
	s.do(subscribe)
	answer, err := s.awaitSubscribed()
	if err != nil {
		return err
	}
	events := &valueEvents{eventStream: x.eventStream(s), session: s, keyField: answer.Key, inForm: inForm}
	events.buf = append(events.buf, "retry: 1000\n"...)
	events.named("snapshot", append(jsonscan.AppendQuoted([]byte(`{"key":`), answer.Key), '}'))
	x.stream(s, &events.eventStream, events)
	return nil
}

// valueEvents gives each value and each notice the identity of its key as its id. So a page
// need not know where the key is, nor which spellings mean the same.
type valueEvents struct {
	eventStream
	session  *session
	keyField string
	inForm   bool
}

func (e *valueEvents) message(d *broker.Delivery, position message.Position, m *message.Message) {
	isNotice := m.Traits()&message.Removal != 0
	if isNotice {
		e.buf = append(e.buf, "event: removed\n"...)
	}
	e.data(func(buf []byte) []byte {
		if e.inForm && !isNotice {
			return e.writer.append(buf, d, position, m)
		}
		return m.AppendJSON(buf)
	})
	key, _ := match.RowOf(m, e.keyField)
	var id [16]byte
	binary.BigEndian.PutUint64(id[:], key.Hi)
	binary.BigEndian.PutUint64(id[8:], key.Lo)
	e.buf = append(hex.AppendEncode(append(e.buf, "id: "...), id[:]), "\n\n"...)
}

func (e *valueEvents) event(event channel.Event) {
	switch event := event.(type) {
	case channel.SnapshotEnd:
		e.named("snapshot-end", []byte("{}"))
	case channel.Gap:
		text, _ := json.Marshal(gap{event.Dropped, event.Deleted}) // strings and numbers always encode
		e.named("gap", text)
		if e.flush() {
			e.session.do(channel.AckGap{Sub: theSub, Mark: event.Mark})
		}
	}
}
