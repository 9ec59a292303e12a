package match

import "github.com/callsign-mq/callsign/internal/base/jsonscan"

// A field is a place in a message that an index looks at. The fields form a
// tree, so one pass over a message reads them all.
type field struct {
	children list[string, *field]
	uses     int // routes that look at it or below it
	// The value holds for the reading with this number.
	reading uint64
	value   value
}

// use returns the field at path, and keeps it until a matching call of drop.
func (f *field) use(path []string) *field {
	for _, name := range path {
		f = obtain(&f.children, name)
		f.uses++
	}
	return f
}

// drop undoes use, and returns the same field.
func (f *field) drop(path []string) *field {
	for _, name := range path {
		child := f.children.get(name)
		child.uses--
		if child.uses == 0 {
			f.children.remove(name)
		}
		f = child
	}
	return f
}

// A reading is the fields that one message has, of those that an index looks at.
type reading struct {
	body      []byte // empty between messages
	number    uint64
	found     []*field
	unescaped jsonscan.Buffer
}

func (r *reading) start(root *field, body []byte) {
	r.end()
	r.body = body
	r.number++
	r.read(root, jsonscan.View(body))
}

func (r *reading) read(parent *field, object string) {
	unseen := len(parent.children.items)
	for c := jsonscan.Members(object); unseen > 0 && c.More(); {
		f := parent.children.get(c.Name(&r.unescaped))
		raw := c.Value()
		if f == nil || f.reading == r.number {
			continue
		}
		unseen--
		f.reading, f.value = r.number, decode(raw, &r.unescaped)
		r.found = append(r.found, f)
		if raw[0] == '{' {
			r.read(f, raw)
		}
	}
}

// isOf reports whether r was started on this very body.
func (r *reading) isOf(body []byte) bool {
	return len(r.body) == len(body) && len(body) > 0 && &r.body[0] == &body[0]
}

// end drops all references to the message's memory.
func (r *reading) end() {
	for _, f := range r.found {
		f.value.text = ""
	}
	r.body, r.found = nil, r.found[:0]
	r.unescaped.Release()
}

// eachFound visits the items of l whose field the message has. It walks the
// shorter of the two lists.
func eachFound[V any](r *reading, l *list[*field, *V], visit func(*field, *V)) {
	if len(l.items) <= max(len(r.found), shortList) {
		for _, it := range l.items {
			if it.key.reading == r.number {
				visit(it.key, it.value)
			}
		}
		return
	}
	for _, f := range r.found {
		if value := l.get(f); value != nil {
			visit(f, value)
		}
	}
}
