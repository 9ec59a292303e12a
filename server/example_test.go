package server_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/callsign-mq/callsign"
	"github.com/callsign-mq/callsign/server"
)

func ExampleStart() {
	data, err := os.MkdirTemp("", "callsign")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(data)

	srv, err := server.Start(server.Options{Config: "channels: {orders: {}}", Listen: "127.0.0.1:0", Data: data})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer srv.Close()

	ctx := context.Background()
	client, err := callsign.Connect(ctx, srv.URL("orders"), callsign.Name("desk"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close(ctx)
	fmt.Println(client.Publish(ctx, []byte(`{"qty":100}`)), client.Stats().Stored)
	// Output: <nil> 1
}
