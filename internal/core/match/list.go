package match

// shortList is the length up to which a scan beats a search.
const shortList = 8

// A list is a map that is quick to range over, in an order that follows from its
// history alone, and small while it is short.
type list[K comparable, V any] struct {
	items []item[K, V]
	at    map[K]int // nil until the list has been long
}

type item[K comparable, V any] struct {
	value V
	key   K
}

func (l *list[K, V]) find(key K) (int, bool) {
	if l.at != nil {
		i, found := l.at[key]
		return i, found
	}
	for i := range l.items {
		if l.items[i].key == key {
			return i, true
		}
	}
	return 0, false
}

// get returns the zero V for a key that is not there.
func (l *list[K, V]) get(key K) (value V) {
	if i, found := l.find(key); found {
		return l.items[i].value
	}
	return value
}

// add reports false, and changes nothing, if the key is there already.
func (l *list[K, V]) add(key K, value V) bool {
	if _, found := l.find(key); found {
		return false
	}
	l.items = append(l.items, item[K, V]{value, key})
	if l.at != nil {
		l.at[key] = len(l.items) - 1
	} else if len(l.items) > shortList {
		l.at = make(map[K]int)
		for i, it := range l.items {
			l.at[it.key] = i
		}
	}
	return true
}

// remove reports whether the key was there.
func (l *list[K, V]) remove(key K) bool {
	i, found := l.find(key)
	if !found {
		return false
	}
	last := len(l.items) - 1
	l.items[i] = l.items[last]
	if l.at != nil {
		l.at[l.items[i].key] = i
		delete(l.at, key)
	}
	clear(l.items[last:])
	l.items = l.items[:last]
	if last == 0 {
		*l = list[K, V]{}
	}
	return true
}

func (l *list[K, V]) empty() bool { return len(l.items) == 0 }

// obtain returns the value for key, which it adds if need be.
func obtain[K comparable, V any](l *list[K, *V], key K) *V {
	value := l.get(key)
	if value == nil {
		value = new(V)
		l.add(key, value)
	}
	return value
}
