package chaos

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/callsign-mq/callsign/internal/testing/history"
)

const (
	neverExpires = 1<<32 - 1
	// retainedKey and willKey are those of the messages on topics of their own.
	retainedKey = "retained"
	willKey     = "will"
	// unusedKey is for a session that has only a shared subscription.
	unusedKey = "none"
)

// startMQTT starts subscribers and publishers at QoS 1 and 2, a group, a client that keeps retained
// messages, and clients that leave wills.
func (w *Workload) startMQTT() {
	w.history.NameTopics()
	all := &mqttSubscriber{name: "phone", qos: 2, filters: []string{"#", "keys/+"}, session: w.history.Session("phone", true)}
	some := &mqttSubscriber{name: "tablet", qos: 1, filters: []string{"keys/a", "+/b"}, session: w.history.Session("tablet", false, "a", "b")}
	subscribers := []*mqttSubscriber{all, some}
	group := w.history.Group("crew", "c")
	for _, name := range []string{"crew-1", "crew-2"} {
		subscribers = append(subscribers,
			&mqttSubscriber{name: name, qos: 1, filters: []string{"$share/crew/keys/c"}, session: w.history.Session(name, false, unusedKey), group: group})
	}
	for _, s := range subscribers {
		s.Workload, s.received = w, map[uint16]bool{}
		w.keepConnecting(s.connect, s.run)
		w.await(s.name+" to subscribe", s.subscribed.Load)
	}
	for qos, name := range map[byte]string{1: "sensor", 2: "meter"} {
		p := &mqttPublisher{Workload: w, qos: qos, process: w.history.Process(name), answers: w.newProgress(name)}
		w.keepConnecting(func() *packets.Connect { return connectPacket(name, neverExpires) }, p.run)
	}
	k := &keeper{Workload: w, process: w.history.Process("keeper"), retained: w.history.Retained(), answers: w.newProgress("keeper")}
	w.keepConnecting(func() *packets.Connect { return connectPacket("keeper", 0) }, k.run)
	w.startTestators()
}

// An mqttSubscriber has a persistent session, and often drops its connection.
type mqttSubscriber struct {
	*Workload
	name       string
	qos        byte
	filters    []string
	session    *history.Session
	group      *history.Session // nil unless its filter is shared
	subscribed atomic.Bool
	received   map[uint16]bool // at QoS 2, until PUBREL
}

// receiver returns whom its messages count for.
func (s *mqttSubscriber) receiver() *history.Session { return cmp.Or(s.group, s.session) }

// It always returns within its will's delay.
func (s *mqttSubscriber) connect() *packets.Connect {
	will := s.history.Will(s.name, willKey)
	s.history.Refused(will.ID)
	p := withWill(connectPacket(s.name, neverExpires), will.Body, "wills", 3600)
	p.Properties.ReceiveMaximum = new([]uint16{20, 1000}[rand.IntN(2)])
	return p
}

func (s *mqttSubscriber) run(c *mqttConn) error {
	if s.session.Opened(c.resumed) {
		if err := c.send(subscribePacket(s.qos, s.filters...)); err != nil {
			return err
		}
	}
	for end := time.Now().Add(around(s.Lifetime)); time.Now().Before(end) || s.ending.Load(); {
		p, err := c.receive()
		if err != nil {
			return err
		}
		answers, err := s.handle(p)
		if err == nil {
			err = c.send(answers...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *mqttSubscriber) handle(packet packets.Packet) (answers []io.WriterTo, _ error) {
	switch p := packet.(type) {
	case *packets.Suback:
		if slices.Max(p.Reasons) != s.qos {
			return nil, unexpected(p)
		}
		s.session.Subscribed()
		s.receiver().Subscribed()
		s.subscribed.Store(true)
	case *packets.Publish:
		if (p.QoS < 2 || !s.received[p.PacketID]) && !Deposited(p.Payload) {
			s.receiver().Arrived(p.Payload)
		}
		if p.QoS < 2 {
			return append(answers, &packets.Puback{PacketID: p.PacketID, Properties: new(packets.Properties)}), nil
		}
		s.received[p.PacketID] = true
		answers = append(answers, &packets.Pubrec{PacketID: p.PacketID, Properties: new(packets.Properties)})
	case *packets.Pubrel:
		delete(s.received, p.PacketID)
		answers = append(answers, &packets.Pubcomp{PacketID: p.PacketID})
	default:
		return nil, unexpected(p)
	}
	return answers, nil
}

// An mqttPublisher uses the same few packet identifiers for each burst, so that one which
// the server wrongly remembers costs a message.
type mqttPublisher struct {
	*Workload
	qos     byte
	process *history.Process
	answers *atomic.Int64
	waiting []*exchange
}

type exchange struct {
	history.Message
	packet   *packets.Publish
	received bool
}

func (p *mqttPublisher) run(c *mqttConn) error {
	for ; !p.ending.Load() || len(p.waiting) > 0; time.Sleep(around(p.Pace)) {
		if len(p.waiting) == 0 {
			p.nextBurst()
		}
		if err := p.sendBurst(c); err != nil {
			return err
		}
		p.answers.Add(1)
	}
	<-p.ctx.Done()
	return nil
}

func (p *mqttPublisher) nextBurst() {
	for i := range 1 + rand.IntN(9) {
		key := string(rune('a' + rand.IntN(8)))
		m := p.process.Next(key, rand.IntN(1+rand.IntN(4000)))
		if p.qos == 1 {
			p.history.MayRepeat(m.ID)
		}
		p.waiting = append(p.waiting, &exchange{Message: m, packet: publishPacket(history.Topic(key), m.Body, p.qos, uint16(i+1))})
	}
}

// sendBurst returns once all exchanges are complete.
func (p *mqttPublisher) sendBurst(c *mqttConn) error {
	var out []io.WriterTo
	for _, e := range p.waiting {
		if e.received {
			out = append(out, &packets.Pubrel{PacketID: e.packet.PacketID})
		} else {
			packet := *e.packet
			out, e.packet.Duplicate = append(out, &packet), true
		}
	}
	err := c.send(out...)
	for err == nil && len(p.waiting) > 0 {
		var answer packets.Packet
		if answer, err = c.receive(); err == nil {
			err = p.handle(c, answer)
		}
	}
	return err
}

func (p *mqttPublisher) handle(c *mqttConn, answer packets.Packet) error {
	var id uint16
	var reason byte
	complete := true
	switch a := answer.(type) {
	case *packets.Puback:
		id, reason = a.PacketID, a.ReasonCode
	case *packets.Pubrec:
		id, reason, complete = a.PacketID, a.ReasonCode, false
	case *packets.Pubcomp:
		id = a.PacketID
	}
	i := slices.IndexFunc(p.waiting, func(e *exchange) bool { return e.packet.PacketID == id })
	if i < 0 || reason >= 0x80 {
		return unexpected(answer)
	}
	p.history.Stored(p.waiting[i].ID)
	if complete {
		p.waiting = slices.Delete(p.waiting, i, i+1)
		return nil
	}
	p.waiting[i].received = true
	return c.send(&packets.Pubrel{PacketID: id})
}

// A keeper reads its retained messages back on each connection, and then replaces some.
// Most stay for long, so that compaction must keep them.
type keeper struct {
	*Workload
	process  *history.Process
	retained *history.Retained
	answers  *atomic.Int64
}

func (k *keeper) run(c *mqttConn) error {
	if k.ending.Load() {
		<-k.ctx.Done()
		return nil
	}
	if err := k.readBack(c); err != nil {
		return err
	}
	for end := time.Now().Add(around(k.Lifetime)); time.Now().Before(end) && !k.ending.Load(); time.Sleep(around(k.Pace)) {
		m, topic := k.process.Next(retainedKey, rand.IntN(500)), fmt.Sprint("retained/", rand.IntN(1+rand.IntN(1+rand.IntN(300))))
		k.history.MayRepeat(m.ID)
		stored := k.retained.Sending(topic, m.ID)
		p := publishPacket(topic, m.Body, 1, 1)
		p.Retain = true
		if err := c.send(p); err != nil {
			return err
		}
		if answer, err := expect[*packets.Puback](c); err != nil {
			return err
		} else if answer.ReasonCode >= 0x80 {
			return unexpected(answer)
		}
		stored()
		k.answers.Add(1)
	}
	return nil
}

// readBack knows that it has all retained messages when one that it publishes comes back.
func (k *keeper) readBack(c *mqttConn) error {
	k.retained.Reading()
	last := k.process.Next(retainedKey, 0)
	k.history.MayRepeat(last.ID)
	err := c.send(subscribePacket(0, "retained/+"), publishPacket("retained/end", last.Body, 1, 1))
	for answers := 0; err == nil && answers < 3; {
		var packet packets.Packet
		packet, err = c.receive()
		if p, ok := packet.(*packets.Publish); ok && p.Retain {
			k.retained.Found(p.Topic, p.Payload)
		} else {
			answers++
		}
	}
	if err != nil {
		return err
	}
	k.retained.Read()
	err = c.send(&packets.Unsubscribe{PacketID: 2, Topics: []string{"retained/+"}, Properties: new(packets.Properties)})
	if err == nil {
		_, err = expect[*packets.Unsuback](c)
	}
	return err
}

// startTestators starts clients that connect once and vanish, or are there when the server dies.
func (w *Workload) startTestators() {
	var will history.Message
	w.keepConnecting(func() *packets.Connect {
		if w.ending.Load() {
			return nil
		}
		will = w.history.Will("testator", willKey)
		return withWill(connectPacket(fmt.Sprint("testator-", will.ID), 60), will.Body, "wills", uint32(rand.IntN(2)))
	}, func(c *mqttConn) error {
		w.history.Stored(will.ID)
		_ = c.conn.SetReadDeadline(time.Now().Add(around(w.Lifetime / 4))) // the read fails too
		_, err := c.in.Peek(1)
		return err
	})
}
