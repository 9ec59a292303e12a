package scenario

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callsign-mq/callsign/internal/base/fault"
	"github.com/callsign-mq/callsign/internal/ops/form"
	"github.com/callsign-mq/callsign/internal/testing/eftltest"
)

type eftlProgram struct {
	client *eftltest.Client
	sub    *eftltest.Subscription
	last   eftltest.Event
}

// eftlNumbers has the error or close code by which eFTL tells of each fault.
var eftlNumbers = map[fault.Code]int{
	fault.NotPersistent: 22, fault.DurableRequired: 22, fault.UnknownDurable: 22, fault.NoTemplate: 22,
	fault.Mismatch: 22, fault.Unsupported: 22, fault.BadRequest: 22, fault.BadMatcher: 22, fault.Limit: 22, fault.Displaced: 22,
	fault.Full: 11, fault.Forbidden: 13, fault.TakenOver: 4000, fault.NameOwned: 4002,
}

// asFault finds the fault that has both an error's number and its words.
func asFault(err error) error {
	for code, number := range eftlNumbers {
		if eftltest.Code(err) == number && strings.Contains(err.Error(), code.Error()+":") {
			return fmt.Errorf("%w (%w)", err, code)
		}
	}
	return err
}

func connectEFTL(t *testing.T, url, user, name string) (program, error) {
	client, err := eftltest.Connect(url, eftltest.Options{Dialect: eftltest.Java, ClientID: name, User: user, Password: password})
	if err != nil {
		return nil, asFault(err)
	}
	t.Cleanup(client.Drop)
	return &eftlProgram{client: client}, nil
}

func (p *eftlProgram) publish(body string) error { return asFault(p.client.Publish(body)) }

func (p *eftlProgram) subscribe(call form.Subscription) (err error) {
	p.sub, err = p.client.Subscribe(eftltest.Call{Durable: call.Durable, Type: string(call.Type), Key: call.Key, Matcher: call.Match, Ack: "client"})
	return asFault(err)
}

func (p *eftlProgram) next() (body string, err error) {
	p.last, err = p.client.Next()
	return string(p.last.Body), asFault(err)
}

// confirm waits for the server to have handled a call that it does not answer.
func (p *eftlProgram) confirm(sending error) error {
	if sending != nil {
		return sending
	}
	return p.client.Sync()
}

func (p *eftlProgram) ack() error { return p.confirm(p.client.Ack(p.last)) }

func (p *eftlProgram) leave(unsubscribe bool) error {
	if unsubscribe {
		return p.confirm(p.sub.Unsubscribe())
	}
	return p.confirm(p.sub.Close())
}

func (p *eftlProgram) quit() error { return p.client.Disconnect() }

func (p *eftlProgram) resume() error { return asFault(p.client.Reconnect()) }
