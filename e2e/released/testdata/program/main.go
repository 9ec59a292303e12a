// This program is built from the released source and from today's. It leaves an outbox
// file and a bookmark file behind, or carries on from them.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/callsign-mq/callsign"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	ctx, url, folder := context.Background(), os.Args[1], os.Args[2]
	client := must(callsign.Connect(ctx, url, callsign.Name("program"), callsign.OutboxFile(filepath.Join(folder, "outbox"))))
	replay := must(client.Subscribe(ctx, callsign.FromStart(), callsign.BookmarkFile(filepath.Join(folder, "bookmark")), callsign.Acks(callsign.AckClient)))
	read := 0
	for m, err := range replay.Messages(ctx) {
		check(err)
		fmt.Printf("%s\n", m.Body)
		m.Ack()
		if read++; read == 2 {
			break
		}
	}
	check(replay.Sync(ctx))
	fmt.Println("read")
	input := bufio.NewScanner(os.Stdin)
	if input.Scan() { // the server has been stopped
		check(client.PublishAsync(ctx, []byte(`{"from":"outbox"}`)))
		fmt.Println("queued")
		input.Scan()
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = client.Close(ctx) // what it cannot send stays in the file
}
