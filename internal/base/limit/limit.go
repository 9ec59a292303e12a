// Package limit holds the fixed bounds on what a client may ask for. Clients
// and the server check the same numbers.
package limit

const (
	// MessageBytes bounds the body of a message or reply, and a map value.
	MessageBytes = 1 << 20
	// TopicBytes bounds a topic, a response topic and a topic filter, as MQTT does.
	TopicBytes = 1<<16 - 1
	// HeaderBytes bounds the names and values of a message's headers together.
	HeaderBytes = 16 << 10
	// ContentTypeBytes bounds a content type.
	ContentTypeBytes = 1 << 10
	// CorrelationBytes bounds MQTT's correlation data.
	CorrelationBytes = 1<<16 - 1
	// Nesting bounds how deep objects and arrays go in a message or matcher.
	Nesting = 64
	// MatcherBytes bounds the text of a matcher.
	MatcherBytes = 64 << 10
	// NameBytes bounds a client's name, a durable's full name, a key field's
	// name and a map's name.
	NameBytes = 256
	// MapKeyBytes bounds a key in a map.
	MapKeyBytes = 4 << 10
	// Window bounds the unacknowledged messages of one subscription.
	Window = 100_000
	// Subscriptions bounds the subscriptions of one connection.
	Subscriptions = 100_000
	// Durables bounds the durables of one channel.
	Durables = 1_000_000
	// Requests bounds the requests of one connection that wait for a reply;
	// beyond it the oldest fails.
	Requests = 100_000
	// LeastReplicas is the fewest nodes of a cluster that hold a channel.
	LeastReplicas = 3
	// MostReplicas is the most, as JetStream allows no more.
	MostReplicas = 5
)
