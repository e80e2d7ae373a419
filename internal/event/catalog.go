package event

import (
	"fmt"
	"slices"
)

// Type is one entry of a catalog.
type Type struct {
	Name    string
	Doc     string
	Writers []ActorKind
	New     func() Payload
}

// Define declares the event type whose payload is *P, and who may write it.
func Define[P any, PP interface {
	*P
	Payload
}](doc string, writers ...ActorKind) Type {
	return Type{Name: PP(new(P)).EventType(), Doc: doc, Writers: writers, New: func() Payload { return PP(new(P)) }}
}

// Catalog lists the event types of one kind of aggregate.
type Catalog struct {
	Types  []Type
	byName map[string]Type
	open   bool
}

// Closed returns a catalog that allows only the given types.
func Closed(types ...Type) *Catalog {
	c := &Catalog{Types: types, byName: make(map[string]Type, len(types))}
	for _, t := range types {
		c.byName[t.Name] = t
	}
	return c
}

// Extensible returns a catalog that also allows any other type, as an *Open payload.
func Extensible(types ...Type) *Catalog {
	c := Closed(types...)
	c.open = true
	return c
}

// Lists reports whether the catalog declares the type.
func (c *Catalog) Lists(name string) bool {
	_, ok := c.byName[name]
	return ok
}

// Allow fails unless the actor may write the payload.
func (c *Catalog) Allow(actor Actor, p Payload) error {
	t, listed := c.byName[p.EventType()]
	_, untyped := p.(*Open)
	switch {
	case actor.ID == "":
		return fmt.Errorf("%s has no attributed caller", p.EventType())
	case listed == untyped, !listed && !c.open:
		return fmt.Errorf("%s as %T is not in the catalog", p.EventType(), p)
	case listed && !slices.Contains(t.Writers, actor.Kind):
		return fmt.Errorf("a %s actor may not write %s", actor.Kind, t.Name)
	}
	return nil
}
