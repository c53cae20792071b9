package active

import (
	"slices"
	"unsafe"

	"github.com/tutti/tutti/internal/codec"
)

// namesakes are a rank's groups of one title, oldest first. The alias stands for the last.
type namesakes struct {
	alias   codec.Alias
	objects []*Object
	// kept says that a proxy may hold the alias, which must then outlast the groups.
	kept bool
}

func (s *Scheduler) namesakesOf(title string) *namesakes {
	id := codec.AliasID(title)
	if s.titles[id] == nil {
		s.titles[id] = &namesakes{alias: codec.Alias{Title: title}}
	}
	return s.titles[id]
}

func (o *Object) takeTitle() {
	n := o.scheduler.namesakesOf(o.title)
	n.objects = append(n.objects, o)
	n.alias.Set(o.owner)
}

func (o *Object) dropTitle() {
	n := o.scheduler.namesakesOf(o.title)
	n.objects = slices.DeleteFunc(n.objects, func(other *Object) bool { return other == o })
	switch last := len(n.objects) - 1; {
	case last >= 0:
		n.alias.Set(n.objects[last].owner)
	case n.kept:
		n.alias.Set(nil)
	default:
		delete(o.scheduler.titles, codec.AliasID(o.title))
	}
}

func (n *namesakes) keep() unsafe.Pointer {
	if n == nil {
		return nil
	}
	n.kept = true
	return unsafe.Pointer(&n.alias)
}

// Alias returns the identifier under which Resolve finds the rank's latest group of a title,
// whether that is made before or after.
func (s *Scheduler) Alias(title string) uint64 {
	s.loop.Lock()
	defer s.loop.Unlock()
	s.namesakesOf(title).keep()
	return codec.AliasID(title)
}

// Titles returns the type and the name behind each identifier that the rank's proxies may have.
// A group that its title would not find gets one that finds nothing, and says why. The groups
// of which the world rank collector is a member are left to that rank.
func (s *Scheduler) Titles(collector int) map[uint64]string {
	s.loop.Lock()
	defer s.loop.Unlock()
	titles := map[uint64]string{}
	for id, n := range s.titles {
		if n.kept {
			titles[id] = n.alias.Title
		}
	}
	for id, o := range s.objects {
		switch _, shared := o.team.Position(collector); {
		case shared && s.rank != collector:
		case o.destroyed:
			titles[id] = o.title + " (destroyed before Save)"
		case s.namesakesOf(o.title).alias.Get() != o.owner:
			titles[id] = o.title + " (hidden at Save by a later one of that name)"
		default:
			titles[id] = o.title
		}
	}
	return titles
}
