package eftl

import "github.com/callsign-mq/callsign/internal/core/channel"

// Protocol is what this edge needs of its sessions. An SDK acknowledges events by number.
var Protocol = channel.Protocol{Name: "eftl", NumbersDeliveries: true}
