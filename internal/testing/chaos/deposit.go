package chaos

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/internal/ops/admin"
	"github.com/callsign-mq/callsign/internal/testing/testkit"
)

// A Deposit is state of each kind that is stored before faults strike, and checked after
// them. It can share its channel with a Workload. Use it from the test's goroutine.
type Deposit struct {
	t      testing.TB
	urls   []string
	client *callsign.Client
	admin  *admin.Client
	checks []func()
}

// Deposited reports whether a message is a Deposit's, and so unknown to any history.
func Deposited(body []byte) bool { return gjson.GetBytes(body, "deposit").Exists() }

// NewDeposit stores a deposit in the channel that the URLs lead to, which must be up and
// take MQTT clients. Its delayed messages fall due one by one, until span has passed.
func NewDeposit(t testing.TB, urls []string, span time.Duration) *Deposit {
	t.Helper()
	d := &Deposit{t: t, urls: urls, admin: new(admin.Client)}
	for _, text := range urls {
		u := testkit.Value(url.Parse(text))
		d.admin.Servers, d.admin.Channel = append(d.admin.Servers, &url.URL{Scheme: "http", Host: u.Host}), strings.TrimPrefix(u.Path, "/")
	}
	d.client = d.connect("depositor")
	d.checks = []func(){d.keyedBacklog(), d.transaction(), d.rewind(), d.view(), d.mqttSession(), d.retained(), d.will(span / 2), d.delayed(span)}
	return d
}

// Check is for when the faults have stopped. It fails the test unless all is as it was left.
func (d *Deposit) Check() {
	for _, check := range d.checks {
		check()
	}
}

func (d *Deposit) context() context.Context {
	ctx, cancel := context.WithTimeout(d.t.Context(), patience)
	d.t.Cleanup(cancel)
	return ctx
}

func (d *Deposit) connect(name string) *callsign.Client {
	c, err := callsign.Connect(d.context(), strings.Join(d.urls, ","), callsign.Name(name), callsign.WaitForServer())
	testkit.Must(d.t, err)
	d.t.Cleanup(func() { _ = c.Close(d.t.Context()) }) // nothing is waiting, unless the test has failed
	return c
}

// A pile is one kind of a deposit's messages, and the name of their durable.
type pile string

func (p pile) item(n int) []byte { return fmt.Appendf(nil, `{"deposit":%q,"n":%d}`, p, n) }

func (p pile) durable(more ...callsign.SubscribeOption) []callsign.SubscribeOption {
	return append(more, callsign.Durable(string(p)), callsign.Match(fmt.Sprintf(`{"deposit":%q}`, p)))
}

// A pileReader takes a durable's messages one by one, and acknowledges none by itself.
type pileReader struct {
	*Deposit
	pile pile
	sub  *callsign.Subscription
	pull func() (callsign.Message, error, bool)
	stop func()
}

func (d *Deposit) open(p pile, options ...callsign.SubscribeOption) *pileReader {
	sub, err := d.client.Subscribe(d.context(), p.durable(append(options, callsign.Acks(callsign.AckClient))...)...)
	testkit.Must(d.t, err)
	r := &pileReader{Deposit: d, pile: p, sub: sub}
	r.pull, r.stop = iter.Pull2(sub.Messages(d.context()))
	return r
}

func (r *pileReader) close() {
	r.stop()
	testkit.Must(r.t, r.sub.Close(r.context()))
}

func (r *pileReader) next() callsign.Message {
	r.t.Helper()
	m, err, _ := r.pull()
	if err != nil {
		r.t.Fatalf("the deposit's durable %q: %v", r.pile, err)
	}
	return m
}

func (r *pileReader) expect(n int) callsign.Message {
	r.t.Helper()
	m := r.next()
	if want := r.pile.item(n); string(m.Body) != string(want) {
		r.t.Fatalf("the deposit delivered %s, want %s", m.Body, want)
	}
	return m
}

// expectEnd knows that there is no more when a new message comes next.
func (r *pileReader) expectEnd() {
	r.t.Helper()
	r.publish(r.pile.item(-1))
	r.expect(-1)
	r.close()
}

func (d *Deposit) publish(bodies ...[]byte) {
	ctx := d.context()
	for _, body := range bodies {
		testkit.Must(d.t, d.client.PublishAsync(ctx, body))
	}
	testkit.Must(d.t, d.client.Flush(ctx))
}

// delayed leaves messages that fall due within span, and one that must go on waiting.
func (d *Deposit) delayed(span time.Duration) (check func()) {
	const p, count = pile("delayed"), 20
	d.open(p).close()
	ctx, start := d.context(), time.Now()
	due := func(n int) time.Time {
		return start.Add(span * time.Duration(n+1) / count).Truncate(time.Millisecond)
	}
	testkit.Must(d.t, d.client.SendAsync(ctx, callsign.Envelope{Delay: 24 * time.Hour}, p.item(count)))
	for n := range count {
		testkit.Must(d.t, d.client.SendAsync(ctx, callsign.Envelope{Due: due(n)}, p.item(n)))
	}
	testkit.Must(d.t, d.client.Flush(ctx))
	return func() {
		r := d.open(p)
		for n := range count {
			if early := due(n).Sub(r.expect(n).Time()); early > 0 {
				d.t.Errorf("delayed message %d came %v early", n, early)
			}
		}
		r.expectEnd()
		if waiting, err := d.admin.CancelDelayed(d.context(), admin.Cancellation{All: true}); err != nil || waiting.Messages != 1 {
			d.t.Errorf("%d delayed messages were still waiting (%v), want one", waiting.Messages, err)
		}
	}
}

// keyedBacklog stores one key's messages after another's. A member that holds a message of
// each key can get them only round by round, which is not the log's order.
func (d *Deposit) keyedBacklog() (check func()) {
	const p, keys, rounds = pile("keyed"), 3, 4
	shared := []callsign.SubscribeOption{callsign.Type(callsign.Shared), callsign.Key("account"), callsign.Window(keys * rounds)}
	item := func(key, round int) string { return fmt.Sprintf(`{"deposit":%q,"account":%d,"n":%d}`, p, key, round) }
	takeRound := func(r *pileReader, round int) {
		var got, want []string
		for key := range keys {
			got, want = append(got, string(r.next().Body)), append(want, item(key, round))
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			d.t.Fatalf("the keyed backlog delivered %s, want %s", got, want)
		}
		r.sub.AckAll()
	}
	r := d.open(p, shared...)
	var bodies [][]byte
	for i := range keys * rounds {
		bodies = append(bodies, []byte(item(i/rounds, i%rounds)))
	}
	d.publish(bodies...)
	takeRound(r, 0)
	r.close()
	return func() {
		r := d.open(p, shared...)
		for round := 1; round < rounds; round++ {
			takeRound(r, round)
		}
		r.close()
	}
}

// transaction consumes the first of two messages, publishes a result and sets a map's entry.
func (d *Deposit) transaction() (check func()) {
	const input, output = pile("input"), pile("output")
	d.open(output).close()
	r := d.open(input)
	d.publish(input.item(0), input.item(1))
	testkit.Must(d.t, d.client.Commit(d.context(), func(tx callsign.Tx) error {
		if err := tx.Publish(output.item(0)); err != nil {
			return err
		}
		return tx.Set("deposit", "total", output.item(0))
	}, r.expect(0)))
	r.close()
	return func() {
		in, out := d.open(input), d.open(output)
		in.expect(1)
		in.expectEnd()
		out.expect(0)
		out.expectEnd()
		if value, err := d.client.Map("deposit").Get(d.context(), "total"); string(value) != string(output.item(0)) {
			d.t.Errorf("the transaction's map entry is %q (%v)", value, err)
		}
	}
}

// rewind makes a durable owed again the later half of what it has acknowledged.
func (d *Deposit) rewind() (check func()) {
	const p = pile("rewound")
	r := d.open(p)
	d.publish(p.item(0), p.item(1), p.item(2), p.item(3))
	r.expect(0)
	point := admin.Point{To: r.expect(1).Bookmark().String()}
	r.expect(2)
	r.expect(3)
	r.sub.AckAll()
	r.close()
	durables, err := d.admin.Durables(d.context(), admin.Query{Search: string(p)})
	if err != nil || len(durables.Items) != 1 {
		d.t.Fatalf("found the durables %+v (%v), want one to rewind", durables.Items, err)
	}
	_, err = d.admin.Rewind(d.context(), durables.Items[0].ID, point)
	testkit.Must(d.t, err)
	return func() {
		r := d.open(p)
		r.expect(2)
		r.expect(3)
		r.expectEnd()
	}
}

// view keeps a table of the open orders through the faults, and opens another after them.
func (d *Deposit) view() (check func()) {
	const p = pile("orders")
	order := func(id int, open bool) []byte {
		return fmt.Appendf(nil, `{"deposit":%q,"order":%d,"open":%t}`, p, id, open)
	}
	newTable := func(name string) *callsign.Table {
		table, err := d.connect(name).Table(d.context(), p.durable(callsign.Key("order"), callsign.Where(`{"open":true}`))...)
		testkit.Must(d.t, err)
		return table
	}
	await := func(table *callsign.Table, want ...int64) {
		var got []int64
		for err := range table.Changes(d.context()) {
			if err != nil {
				break
			}
			got = nil
			for _, m := range table.Values() {
				got = append(got, gjson.GetBytes(m.Body, "order").Int())
			}
			if slices.Sort(got); slices.Equal(got, want) {
				return
			}
		}
		d.t.Fatalf("the view has the orders %v, want %v", got, want)
	}
	kept := newTable("early viewer")
	d.publish(order(1, true), order(2, true), order(3, true), order(4, true), order(5, false), order(2, false))
	testkit.Must(d.t, d.client.Send(d.context(), callsign.Envelope{Delete: true}, order(3, true)))
	await(kept, 1, 4)
	return func() {
		fresh := newTable("late viewer")
		await(fresh, 1, 4)
		d.publish(order(4, false), order(5, true))
		await(kept, 1, 5)
		await(fresh, 1, 5)
	}
}
