// Command worker is one of a grid of stateless workers that fill orders. Start as many
// as you like, and stop or kill any: the others take over what it had not finished.
//
// Each worker has a name of its own, because a second process with the same name
// would take over from the first. What they share is the durable.
//
// A worker publishes a fill, and only then acknowledges the order. If it dies in between,
// another fills the order again. So each fill names its order, and the desk drops repeats.
// Neither an outbox file nor the worker's own numbers could prevent them: the second
// fill comes from another name, and a shared durable's orders come in no fixed sequence.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/callsign-mq/callsign"
)

type fill struct {
	Dest     string `json:"_dest"`
	Desk     string `json:"desk"`
	Order    uint64 `json:"order"` // with Desk, tells a repeat
	Quantity uint64 `json:"qty"`
	Worker   string `json:"worker"`
}

func main() {
	url := flag.String("url", "ws://127.0.0.1:8585/channel", "the channel, or several URLs with commas between")
	slot := flag.String("slot", "1", "tells apart the workers on one host")
	effort := flag.Duration("effort", 10*time.Millisecond, "how long an order takes")
	flag.Parse()
	if err := run(*url, *slot, *effort); err != nil {
		log.Fatal(err)
	}
}

func run(url, slot string, effort time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	name, err := callsign.WorkerName("Filler", slot)
	if err != nil {
		return err
	}
	client, err := callsign.Connect(ctx, url, callsign.Name(name))
	if err != nil {
		return err
	}
	err = work(ctx, client, effort)
	if ctx.Err() != nil {
		err = nil // asked to stop
	}
	return errors.Join(err, client.Close(ctx))
}

func work(ctx context.Context, client *callsign.Client, effort time.Duration) error {
	orders, err := client.Subscribe(ctx,
		callsign.Durable("orders"), callsign.Type(callsign.Shared), callsign.Match(`{"_dest":"orders"}`))
	if err != nil {
		return err
	}
	log.Printf("%s is ready", client.Name())
	for m, err := range orders.Messages(ctx) {
		if gap, ok := errors.AsType[*callsign.GapError](err); ok {
			log.Print(gap)
			continue
		} else if err != nil {
			return err
		}
		var f fill
		if err := json.Unmarshal(m.Body, &f); err != nil {
			log.Printf("skipping the order at %s: %v", m.Bookmark(), err)
			continue
		}
		time.Sleep(effort)
		f.Dest, f.Worker = "fills", client.Name()
		body, err := json.Marshal(f)
		if err != nil {
			return err
		}
		// The order is acknowledged when the loop goes round, so only once its fill is on disk.
		if err := client.Publish(ctx, body); err != nil {
			return err
		}
	}
	return nil
}
