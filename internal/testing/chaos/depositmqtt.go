package chaos

import (
	"errors"
	"fmt"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

func (p pile) topic() string { return "deposit/" + string(p) }

func (d *Deposit) withMQTT(connect *packets.Connect, program func(*mqttConn) error) {
	d.t.Helper()
	if err := withMQTT(d.context(), d.urls, patience, connect, program); err != nil {
		d.t.Fatalf("the deposit's MQTT client %q: %v", connect.ClientID, err)
	}
}

func (d *Deposit) publishMQTT(p pile, retain bool) {
	d.withMQTT(connectPacket("mqtt depositor", 0), func(c *mqttConn) error {
		packet := publishPacket(p.topic(), p.item(0), 1, 1)
		packet.Retain = retain
		if err := c.send(packet); err != nil {
			return err
		}
		answer, err := expect[*packets.Puback](c)
		if err == nil && answer.ReasonCode >= 0x80 {
			return unexpected(answer)
		}
		return err
	})
}

func (p pile) subscribeMQTT(c *mqttConn) error {
	err := c.send(subscribePacket(1, p.topic()))
	if err == nil {
		_, err = expect[*packets.Suback](c)
	}
	return err
}

func (p pile) expectMQTT(c *mqttConn) error {
	m, err := expect[*packets.Publish](c)
	if err == nil && string(m.Payload) != string(p.item(0)) {
		return fmt.Errorf("got %s, want %s", m.Payload, p.item(0))
	}
	return err
}

// mqttSession leaves a session that is owed a message.
func (d *Deposit) mqttSession() (check func()) {
	const p = pile("session")
	d.withMQTT(connectPacket("absentee", neverExpires), p.subscribeMQTT)
	d.publishMQTT(p, false)
	return func() {
		d.withMQTT(connectPacket("absentee", neverExpires), func(c *mqttConn) error {
			if !c.resumed {
				return errors.New("its session is gone")
			}
			return p.expectMQTT(c)
		})
	}
}

func (d *Deposit) retained() (check func()) {
	const p = pile("retained")
	d.publishMQTT(p, true)
	return func() {
		d.withMQTT(connectPacket("newcomer", 0), func(c *mqttConn) error {
			if err := p.subscribeMQTT(c); err != nil {
				return err
			}
			return p.expectMQTT(c)
		})
	}
}

// will leaves a will that is to be published after a delay.
func (d *Deposit) will(delay time.Duration) (check func()) {
	const p = pile("will")
	d.open(p).close()
	d.withMQTT(withWill(connectPacket("departed", neverExpires), p.item(0), p.topic(), uint32(delay.Seconds())), func(*mqttConn) error { return nil })
	return func() {
		r := d.open(p)
		r.expect(0)
		r.expectEnd()
	}
}
