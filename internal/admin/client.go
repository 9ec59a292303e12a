package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/callsign-mq/callsign/internal/fault"
)

// A Client calls the API. A refusal is a *fault.Error.
type Client struct {
	// Servers, each a scheme and a host, are tried in turn until one can be reached.
	Servers        []*url.URL
	Channel        string
	User, Password string
	Transport      http.RoundTripper // nil: the default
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

// Disconnects lists recent disconnects, newest first.
func (c *Client) Disconnects(ctx context.Context, q Query) (Page[Disconnect], error) {
	return get[Page[Disconnect]](ctx, c, c.path("/disconnects")+q.encode())
}

// Takeovers lists the names that have recently been taken over, fights first.
func (c *Client) Takeovers(ctx context.Context, q Query) (Page[Takeovers], error) {
	return get[Page[Takeovers]](ctx, c, c.path("/takeovers")+q.encode())
}

// Disconnect ends the connections that hold a name.
func (c *Client) Disconnect(ctx context.Context, name string) error {
	return c.changeName(ctx, "disconnect", NameChange{Name: name})
}

// DeleteName deletes a name's highest number and its standard durables.
func (c *Client) DeleteName(ctx context.Context, name string) error {
	return c.changeName(ctx, "delete", NameChange{Name: name})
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

// Backlog lists a durable's messages, oldest first, and changes nothing.
func (c *Client) Backlog(ctx context.Context, id uint64, q Query) (Page[Message], error) {
	return get[Page[Message]](ctx, c, c.durable(id, "/messages")+q.encode())
}

// DeadLetters lists a durable's dead letters, oldest first.
func (c *Client) DeadLetters(ctx context.Context, id uint64, q Query) (Page[Message], error) {
	return get[Page[Message]](ctx, c, c.durable(id, "/dead")+q.encode())
}

// Purge discards a durable's backlog.
func (c *Client) Purge(ctx context.Context, id uint64) (Affected, error) {
	return exchange[Affected](ctx, c, http.MethodPost, c.durable(id, "/purge"), nil)
}

// DeleteDurable deletes a durable, or empties it if it is in the configuration.
func (c *Client) DeleteDurable(ctx context.Context, id uint64) (Affected, error) {
	return exchange[Affected](ctx, c, http.MethodDelete, c.durable(id, ""), nil)
}

// Requeue has dead letters delivered again.
func (c *Client) Requeue(ctx context.Context, id uint64, letters Letters) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/dead/requeue"), letters)
}

// Discard deletes dead letters.
func (c *Client) Discard(ctx context.Context, id uint64, letters Letters) (Affected, error) {
	return post[Affected](ctx, c, c.durable(id, "/dead/discard"), letters)
}

func (c *Client) path(rest string) string { return "/channels/" + url.PathEscape(c.Channel) + rest }

func (c *Client) durable(id uint64, rest string) string {
	return c.path(fmt.Sprintf("/durables/%d%s", id, rest))
}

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

// send returns a successful response. A question goes on to the next server if one
// does not answer. A change does so only if it cannot have arrived, so none is made twice.
func (c *Client) send(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	var unreachable []error
	for _, server := range c.Servers {
		request, err := http.NewRequestWithContext(ctx, method, server.String()+Prefix+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", "application/json")
		if c.User != "" {
			request.SetBasicAuth(c.User, c.Password)
		}
		response, err := (&http.Client{Transport: c.Transport}).Do(request)
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
			unreachable = append(unreachable, fmt.Errorf("cannot reach %s: %w", server.Host, op.Err))
			continue
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			switch {
			case !wrapped.Timeout() || ctx.Err() != nil:
				return nil, wrapped.Err
			case method != http.MethodGet:
				return nil, fmt.Errorf("%s did not answer, and may or may not have made the change", server.Host)
			}
			unreachable = append(unreachable, fmt.Errorf("%s accepted the connection but did not answer in time", server.Host))
			continue
		}
		if err != nil || response.StatusCode == http.StatusOK {
			return response, err
		}
		return nil, readRefusal(response)
	}
	return nil, errors.Join(unreachable...)
}

func readRefusal(response *http.Response) error {
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, 16<<10)) // the status is enough to go on
	var f failure
	if json.Unmarshal(text, &f) != nil || f.Error.Code == 0 {
		return fmt.Errorf("the server answered with status %d: %.300q", response.StatusCode, bytes.TrimSpace(text))
	}
	return (*fault.Error)(&f.Error)
}
