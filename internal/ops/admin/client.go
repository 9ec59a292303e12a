package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
)

// A Client calls the API. A refusal is a *fault.Error.
type Client struct {
	// Servers, each a scheme, a host and any path prefix, are tried in turn until one can be reached.
	Servers        []*url.URL
	Channel        string
	User, Password string            // without a user, the password is a token
	Transport      http.RoundTripper // nil: the default

	answered atomic.Int32 // the index of the server that answered last, which is tried first
}

// Status returns the overview.
func (c *Client) Status(ctx context.Context) (Status, error) { return get[Status](ctx, c, "/status") }

// Summary sums the channel up.
func (c *Client) Summary(ctx context.Context) (Summary, error) {
	return get[Summary](ctx, c, c.path("/summary"))
}

// Names lists names in order.
func (c *Client) Names(ctx context.Context, q Query) (Page[Name], error) {
	return get[Page[Name]](ctx, c, c.path("/names")+q.encode())
}

// Sessions lists MQTT sessions in order of their names.
func (c *Client) Sessions(ctx context.Context, q Query) (Page[Session], error) {
	return get[Page[Session]](ctx, c, c.path("/sessions")+q.encode())
}

// Disconnects lists recent disconnects, newest first.
func (c *Client) Disconnects(ctx context.Context, q Query) (Page[Disconnect], error) {
	return get[Page[Disconnect]](ctx, c, c.path("/disconnects")+q.encode())
}

// Takeovers lists the names that have recently been taken over, fights first.
func (c *Client) Takeovers(ctx context.Context, q Query) (Page[Takeovers], error) {
	return get[Page[Takeovers]](ctx, c, c.path("/takeovers")+q.encode())
}

// Refusals lists recent refusals of access, newest first.
func (c *Client) Refusals(ctx context.Context, q Query) (Page[Refusal], error) {
	return get[Page[Refusal]](ctx, c, c.path("/refusals")+q.encode())
}

// Disconnect ends the connections that hold a name.
func (c *Client) Disconnect(ctx context.Context, name string) error {
	return c.changeName(ctx, "disconnect", NameChange{Name: name})
}

// DeleteName deletes a name's highest number and its standard durables.
func (c *Client) DeleteName(ctx context.Context, name string, within ...Bound) error {
	return c.changeName(ctx, "delete"+encodeBounds(within), NameChange{Name: name})
}

// GiveName hands a name to another user.
func (c *Client) GiveName(ctx context.Context, name, user string) error {
	return c.changeName(ctx, "give", NameChange{name, user})
}

func (c *Client) changeName(ctx context.Context, verb string, change NameChange) error {
	_, err := post[struct{}](ctx, c, c.path("/names/"+verb), change)
	return err
}

// Durables lists durables.
func (c *Client) Durables(ctx context.Context, q Query) (Page[Durable], error) {
	return get[Page[Durable]](ctx, c, c.path("/durables")+q.encode())
}

// Durable returns one durable.
func (c *Client) Durable(ctx context.Context, id uint64) (Durable, error) {
	return get[Durable](ctx, c, c.durable(id, ""))
}

// A MessageList names one of a channel's lists of messages.
type MessageList string

// DelayedMessages are those that wait for their time, the first due first.
const DelayedMessages MessageList = "/delayed"

// BacklogOf names a durable's messages, oldest first.
func BacklogOf(id uint64) MessageList { return MessageList(durablePath(id, "/messages")) }

// RetriesOf names those of them that wait for a retry.
func RetriesOf(id uint64) MessageList { return MessageList(durablePath(id, "/retries")) }

// DeadLettersOf names a durable's dead letters, oldest first.
func DeadLettersOf(id uint64) MessageList { return MessageList(durablePath(id, "/dead")) }

// Messages reads a list of messages, and changes nothing.
func (c *Client) Messages(ctx context.Context, list MessageList, q Query) (Page[Message], error) {
	q.Envelope = false
	return get[Page[Message]](ctx, c, c.path(string(list))+q.encode())
}

// Envelopes is Messages in the envelope form.
func (c *Client) Envelopes(ctx context.Context, list MessageList, q Query) (Page[json.RawMessage], error) {
	q.Envelope = true
	return get[Page[json.RawMessage]](ctx, c, c.path(string(list))+q.encode())
}

// Backlog is Messages for a durable's backlog.
func (c *Client) Backlog(ctx context.Context, id uint64, q Query) (Page[Message], error) {
	return c.Messages(ctx, BacklogOf(id), q)
}

// DeadLetters is Messages for a durable's dead letters.
func (c *Client) DeadLetters(ctx context.Context, id uint64, q Query) (Page[Message], error) {
	return c.Messages(ctx, DeadLettersOf(id), q)
}

// StuckKeys lists the keys of a shared durable that hold up the most messages.
func (c *Client) StuckKeys(ctx context.Context, id uint64, q Query) (Page[StuckKey], error) {
	return get[Page[StuckKey]](ctx, c, c.durable(id, "/stuck")+q.encode())
}

// Rewind makes a durable owed again what it selects from a point on.
func (c *Client) Rewind(ctx context.Context, id uint64, point Point) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/rewind"), point)
}

// CancelDelayed deletes delayed messages.
func (c *Client) CancelDelayed(ctx context.Context, which Cancellation, within ...Bound) (Affected, error) {
	return post[Affected](ctx, c, c.path("/delayed/cancel")+encodeBounds(within), which)
}

// Purge discards a durable's backlog.
func (c *Client) Purge(ctx context.Context, id uint64, within ...Bound) (Affected, error) {
	return exchange[Affected](ctx, c, http.MethodPost, c.durable(id, "/purge")+encodeBounds(within), nil)
}

// DeleteDurable deletes a durable, or empties it if it is in the configuration.
func (c *Client) DeleteDurable(ctx context.Context, id uint64, within ...Bound) (Affected, error) {
	return exchange[Affected](ctx, c, http.MethodDelete, c.durable(id, "")+encodeBounds(within), nil)
}

// Retry ends the wait of messages that wait for a retry.
func (c *Client) Retry(ctx context.Context, id uint64, which Letters, within ...Bound) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/retry")+encodeBounds(within), which)
}

// Park makes dead letters of messages in a backlog.
func (c *Client) Park(ctx context.Context, id uint64, which Letters) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/park"), which)
}

// Requeue has dead letters delivered again.
func (c *Client) Requeue(ctx context.Context, id uint64, letters Letters, within ...Bound) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/dead/requeue")+encodeBounds(within), letters)
}

// Discard deletes dead letters.
func (c *Client) Discard(ctx context.Context, id uint64, letters Letters, within ...Bound) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/dead/discard")+encodeBounds(within), letters)
}

func (c *Client) path(rest string) string { return "/channels/" + url.PathEscape(c.Channel) + rest }

func (c *Client) durable(id uint64, rest string) string { return c.path(durablePath(id, rest)) }

func durablePath(id uint64, rest string) string { return fmt.Sprintf("/durables/%d%s", id, rest) }

func get[Reply any](ctx context.Context, c *Client, path string) (Reply, error) {
	return exchange[Reply](ctx, c, http.MethodGet, path, nil)
}

func post[Reply, Body any](ctx context.Context, c *Client, path string, body Body) (reply Reply, err error) {
	text, err := json.Marshal(body)
	if err != nil {
		return reply, err
	}
	return exchange[Reply](ctx, c, http.MethodPost, path, text)
}

func exchange[Reply any](ctx context.Context, c *Client, method, path string, body []byte) (reply Reply, err error) {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil {
		return reply, fmt.Errorf("read the server's reply: %w", err)
	}
	return reply, nil
}
