package mqtt

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/callsign-mq/callsign/internal/base/api"
	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/base/limit"
	"github.com/callsign-mq/callsign/internal/base/topic"
	"github.com/callsign-mq/callsign/internal/core/channel"
	"github.com/callsign-mq/callsign/internal/transport/mqttwire"
)

const (
	sharePrefix   = "$share/"
	durablePrefix = "$durable/"
	// filtersPerCommand bounds the memory that a long SUBSCRIBE takes at once.
	filtersPerCommand = 256
)

// A suback is a SUBACK or an UNSUBACK that is being put together.
type suback struct {
	id      uint16
	reasons []mqttwire.Reason
}

// A subscribeSlice is the filters of a packet that went into one command.
type subscribeSlice struct {
	*suback
	places  []int  // of those filters in the packet
	refusal string // why the edge refused a filter of the packet, if it did
	last    bool
}

func (c *connection) subscribe(packet mqttwire.Packet) error {
	p, bad := packet.Subscribe(c.version)
	if bad != nil {
		return bad
	}
	for f := range p.Filters() {
		if f.NoLocal && strings.HasPrefix(f.Text, sharePrefix) {
			return mqttwire.Errorf(mqttwire.ProtocolError, "a shared subscription cannot have No Local")
		}
	}
	common, unusable := readSubscribeProperties(&p)
	slice := subscribeSlice{suback: &suback{p.ID, make([]mqttwire.Reason, p.Count)}}
	var requests []channel.FilterRequest
	place := 0
	for f := range p.Filters() {
		request, refusal := filterRequest(common, f)
		if unusable != nil {
			refusal = unusable
		}
		if refusal != nil {
			slice.reasons[place], slice.refusal = refusal.Reason, refusal.Text
		} else {
			requests, slice.places = append(requests, request), append(slice.places, place)
		}
		place++
		slice.last = place == p.Count
		if slice.last || len(requests) == filtersPerCommand {
			c.out.ledger.addSubscribe(slice)
			c.session.Do(channel.AddFilters{Filters: requests})
			requests, slice.places = nil, nil
		}
	}
	return nil
}

// readSubscribeProperties returns what all the filters of a packet have in common.
func readSubscribeProperties(p *mqttwire.Subscribe) (common channel.Filter, refusal *mqttwire.Error) {
	common.Identifier = p.SubscriptionID
	for name, text := range p.User.All() {
		var field *string
		switch name {
		case matchProperty:
			field = &common.Matcher
		case typeProperty:
			field = (*string)(&common.Type)
		case keyProperty:
			field = &common.Key
		}
		switch {
		case field != nil && *field != "":
			return common, mqttwire.Errorf(mqttwire.ImplementationError, "%s is given twice", name)
		case field != nil:
			*field = strings.Clone(text)
		case isReserved(name):
			return common, mqttwire.Errorf(mqttwire.ImplementationError,
				"SUBSCRIBE takes %s, %s and %s, but not %.40q", matchProperty, typeProperty, keyProperty, name)
		}
	}
	return common, nil
}

func filterRequest(common channel.Filter, f mqttwire.Filter) (channel.FilterRequest, *mqttwire.Error) {
	r := channel.FilterRequest{Filter: common, Retained: channel.RetainedMode(f.RetainHandling)}
	r.Name, r.Guarantee, r.NoLocal, r.KeepRetain = strings.Clone(f.Text), channel.Guarantee(f.QoS), f.NoLocal, f.RetainAsPublished
	if durable, ok := strings.CutPrefix(r.Name, durablePrefix); ok {
		if durable == "" || !topic.ValidName(r.Name) {
			return r, mqttwire.Errorf(mqttwire.BadFilter, "%s must be followed by a durable's name, without + or #", durablePrefix)
		}
		r.Durable = durable
		return r, nil
	}
	r.Topic = r.Name
	if rest, ok := strings.CutPrefix(r.Name, sharePrefix); ok {
		var group string
		group, r.Topic, _ = strings.Cut(rest, "/")
		if !topic.ValidName(group) || r.Topic == "" {
			return r, mqttwire.Errorf(mqttwire.BadFilter, "%.200q is not of the form %s<group>/<filter>", r.Name, sharePrefix)
		}
		r.Durable, r.Type, r.Temporary = groupDurable(r.Name), api.Shared, true
	}
	if err := topic.CheckFilter(r.Topic); err != nil {
		return r, mqttwire.Errorf(mqttwire.BadFilter, "%v", err)
	}
	if r.Durable == "" && (common.Type != "" || common.Key != "") || common.Type != "" && common.Type != r.Type {
		return r, mqttwire.Errorf(mqttwire.ImplementationError, "%s and %s are for a filter under %s", typeProperty, keyProperty, durablePrefix)
	}
	return r, nil
}

// groupDurable returns the name of a shared subscription's durable: its own, with the
// end replaced by a digest if that is too long.
func groupDurable(name string) string {
	if len(name) <= limit.NameBytes {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	suffix := "~" + hex.EncodeToString(digest[:16])
	return strings.ToValidUTF8(name[:limit.NameBytes-len(suffix)], "") + suffix
}

func (c *connection) unsubscribe(packet mqttwire.Packet) error {
	p, bad := packet.Subscribe(c.version)
	if bad != nil {
		return bad
	}
	slice := subscribeSlice{suback: &suback{id: p.ID}}
	var names []string
	left := p.Count
	for f := range p.Filters() {
		names, left = append(names, strings.Clone(f.Text)), left-1
		slice.last = left == 0
		if slice.last || len(names) == filtersPerCommand {
			c.out.ledger.addSubscribe(slice)
			c.session.Do(channel.RemoveFilters{Names: names})
			names = nil
		}
	}
	return nil
}

func (s *sink) filtersAdded(e channel.FiltersAdded) {
	slice := s.ledger.takeSubscribe()
	for i, result := range e.Results {
		reason := mqttwire.Reason(result.Guarantee)
		if result.Err != nil {
			reason, s.filterRefusal = subscribeReason(result.Err), result.Err
		}
		slice.reasons[slice.places[i]] = reason
	}
	if !slice.last {
		return
	}
	text := slice.refusal
	if s.filterRefusal != nil {
		text, s.filterRefusal = s.filterRefusal.Error(), nil
	}
	s.writeSuback(mqttwire.TypeSuback, slice.suback, text)
}

func (s *sink) filtersRemoved(e channel.FiltersRemoved) {
	slice := s.ledger.takeSubscribe()
	for _, found := range e.Found {
		reason := mqttwire.NoSubscription
		if found {
			reason = mqttwire.Success
		}
		slice.reasons = append(slice.reasons, reason)
	}
	if slice.last {
		s.writeSuback(mqttwire.TypeUnsuback, slice.suback, "")
	}
}

func (s *sink) writeSuback(t mqttwire.Type, answer *suback, text string) {
	packet := s.encoder.Suback(nil, t, answer.id, answer.reasons, text)
	if int64(len(packet)) > int64(s.encoder.MaxPacketBytes) {
		s.fail(fault.New(fault.Limit, "the %v would be larger than the client's Maximum Packet Size", t))
		return
	}
	s.write(packet)
}
