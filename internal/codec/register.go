package codec

import (
	"fmt"
	"reflect"
	"sync"
)

// concrete is a type that an interface may hold.
type concrete struct {
	// The name and the hash of the layout identify it in an encoding.
	name string
	hash uint64
	root *node
	err  error // why it cannot travel
}

var errorType = reflect.TypeFor[error]()

type registry struct {
	sync.RWMutex
	byType map[reflect.Type]*concrete
	byName map[string][]*concrete
}

var registered = sync.OnceValue(func() *registry {
	r := &registry{byType: map[reflect.Type]*concrete{}, byName: map[string][]*concrete{}}
	for _, slice := range []any{
		[]bool{}, []string{}, []int{}, []int8{}, []int16{}, []int32{}, []int64{}, []uint{}, []uint8{}, []uint16{}, []uint32{},
		[]uint64{}, []uintptr{}, []float32{}, []float64{}, []complex64{}, []complex128{}, []error{}, []any{},
	} {
		r.add(reflect.TypeOf(slice))
		r.add(reflect.TypeOf(slice).Elem())
	}
	r.add(reflect.TypeFor[map[string]any]())
	return r
})

// Register lets interfaces hold a t, and a pointer to it or what it points to. If t
// cannot travel, the encoding of such a value says why.
func Register(t reflect.Type) {
	r := registered()
	r.Lock()
	defer r.Unlock()
	r.add(t)
	if t.Kind() == reflect.Pointer {
		r.add(t.Elem())
	} else {
		r.add(reflect.PointerTo(t))
	}
}

func (r *registry) add(t reflect.Type) {
	if r.byType[t] != nil || t.Kind() == reflect.Interface && t != errorType {
		return
	}
	c := &concrete{name: fullName(t), hash: Describe(t).Hash()}
	c.root, c.err = plan(t)
	r.byType[t], r.byName[c.name] = c, append(r.byName[c.name], c)
}

func fullName(t reflect.Type) string {
	switch {
	case t.PkgPath() != "":
		return t.PkgPath() + "." + t.Name()
	case t.Kind() == reflect.Pointer:
		return "*" + fullName(t.Elem())
	default:
		return t.String()
	}
}

// concreteOf returns how a t travels in an interface of type box.
func concreteOf(t, box reflect.Type) (*concrete, error) {
	r := registered()
	r.RLock()
	defer r.RUnlock()
	c := r.byType[t]
	switch {
	case c == nil && t.Implements(errorType) && errorType.Implements(box):
		return r.byType[errorType], nil
	case c == nil:
		return nil, fmt.Errorf("an interface holds a %v, which is not registered: call runtime.Register[%[1]v]() on every rank", t)
	case len(r.byName[c.name]) > 1:
		return r.find([]byte(c.name), c.hash)
	}
	return c, c.err
}

func concreteNamed(name []byte, hash uint64) (*concrete, error) {
	r := registered()
	r.RLock()
	defer r.RUnlock()
	return r.find(name, hash)
}

func (r *registry) find(name []byte, hash uint64) (found *concrete, err error) {
	namesakes := r.byName[string(name)]
	if len(namesakes) == 0 {
		return nil, fmt.Errorf("an interface holds a %.300s, which is not registered here: call runtime.Register on every rank", string(name))
	}
	for _, c := range namesakes {
		if c.hash == hash && found != nil {
			return nil, fmt.Errorf("two registered types have the name %s and the same fields: rename one", c.name)
		} else if c.hash == hash {
			found = c
		}
	}
	if found == nil {
		return nil, fmt.Errorf("an interface holds a %s whose fields differ from those of the one registered here", namesakes[0].name)
	}
	return found, found.err
}
