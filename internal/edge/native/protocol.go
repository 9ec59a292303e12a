package native

import "github.com/callsign-mq/callsign/internal/core/channel"

// Protocol is what this edge needs of its sessions.
var Protocol = channel.Protocol{Name: "native", SharesNames: true}
