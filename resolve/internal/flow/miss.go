package flow

import (
	"context"
	"errors"
	"fmt"

	"github.com/imgkey/imgkey/internal/fault"
	"github.com/imgkey/imgkey/resolve/internal/flow/artifact"
	"github.com/imgkey/imgkey/resolve/internal/flow/target"
)

// miss is the work on one target that no look-up has found.
type miss struct {
	*run
	target target.Target
	slot   *ticket
	image  artifact.Artifact // nil until there is one
	built  bool
	held   []artifact.Artifact // what the image may still read from
}

func (m *miss) close() {
	artifact.CloseAll(m.image)
	artifact.CloseAll(m.held...)
	m.slot.release()
}

// prepare takes a copy if there is one. Otherwise it resolves the parents and parts, so that the gate is not held
// while those are built.
func (m *miss) prepare(ctx context.Context) (err error) {
	m.image, err = m.findCopy(ctx, m.target)
	if err != nil {
		return err
	}
	if m.image != nil {
		return m.checkPut(ctx)
	}
	if !m.Refresh.outdates(m.target) && !m.isPartOfAnother(m.target) {
		m.Missed(ctx, m.target)
	}
	if m.Maker != nil {
		if err := m.prepareBuild(ctx); err != nil {
			return err
		}
	}
	if m.target.HasParts() {
		return m.prepareJoin(ctx)
	}
	return nil
}

func (m *miss) checkPut(ctx context.Context) error {
	if err := m.target.CheckRef(); err != nil {
		return err
	}
	if guarded, ok := m.Home.(Guarded); ok {
		return guarded.CheckPut(ctx, m.target)
	}
	return nil
}

func (m *miss) prepareBuild(ctx context.Context) error {
	if err := m.checkPut(ctx); err != nil {
		return err
	}
	if m.Check != nil && !m.target.HasParts() {
		if err := m.Check.CanCheck(ctx, m.target); err != nil {
			return err
		}
	}
	_, errs := m.each(m.target.Parents)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for i, err := range errs {
		if err != nil {
			return fmt.Errorf("its parent %s: %w", m.target.Parents[i].ID(), err)
		}
	}
	return nil
}

func (m *miss) prepareJoin(ctx context.Context) error {
	parts := m.target.Parts()
	outcomes, errs := m.each(parts)
	for i, err := range errs {
		if errors.Is(err, fault.ErrMiss) {
			return m.notAllowed()
		}
		if err != nil {
			return fmt.Errorf("for %s: %w", parts[i].Part, err)
		}
		m.built = m.built || outcomes[i].Built
	}
	return m.checkPut(ctx)
}

func (m *miss) notAllowed() error {
	return fault.Miss("%s does not exist, and building is not allowed", m.target.Ref)
}

// enter takes a slot before the gate, so that no other process waits for a key that is merely queued here. It gives
// the slot up while it waits, so that other images are built meanwhile.
func (m *miss) enter(ctx context.Context) (leave func(), err error) {
	if m.Maker != nil {
		if err := m.slot.take(ctx); err != nil {
			return nil, err
		}
	}
	turn := Turn{Purpose: m.purpose(), Waiting: m.slot.release}
	if m.Refresh.Outdated[m.target.Ref] != Any {
		turn.Done = func(ctx context.Context) (bool, error) {
			_, found, err := m.lookUp(ctx, m.target)
			return found, err
		}
	}
	return m.Gate.Enter(ctx, m.target, turn)
}

func (m *miss) purpose() Purpose {
	atHand := m.image != nil || m.target.HasParts()
	switch {
	case atHand && m.Refresh.modeFor(m.target) == KeepFirst:
		return Add
	case atHand || m.Maker != nil:
		return Work
	default:
		return Watch
	}
}

// produce leaves an image that is fit to be put home.
func (m *miss) produce(ctx context.Context) (err error) {
	if m.image == nil && m.target.HasParts() {
		return m.join(ctx) // Each part has been checked.
	}
	if m.image == nil {
		// Whoever had the gate may have left one.
		m.image, err = m.findCopy(ctx, m.target)
		if err != nil {
			return err
		}
	}
	if m.image == nil {
		if err := m.build(ctx); err != nil {
			return err
		}
	}
	if m.Check == nil {
		return nil
	}
	return m.Check.Check(ctx, m.target, m.image)
}

func (m *miss) join(ctx context.Context) (err error) {
	m.held, err = m.openAll(ctx, m.target.Parts())
	if err != nil {
		return err
	}
	m.image, err = Join(ctx, m.target, m.held)
	return err
}

func (m *miss) build(ctx context.Context) (err error) {
	if m.Maker == nil {
		return m.notAllowed()
	}
	if err := m.slot.take(ctx); err != nil {
		return err
	}
	m.held, err = m.openAll(ctx, m.target.Parents)
	if err != nil {
		return fmt.Errorf("its parent %w", err)
	}
	m.image, err = m.Maker.Make(ctx, Order{
		Target: m.target,
		On:     m.held,
		Fresh:  m.Refresh.outdates(m.target),
		Since:  m.Refresh.Since,
		Oldest: m.Refresh.Oldest,
	})
	if err != nil {
		return err
	}
	m.built = true
	return m.checkParentsStand(ctx)
}

// checkParentsStand refuses a new image whose parent was rolled back during the build.
func (m *miss) checkParentsStand(ctx context.Context) error {
	parents, err := m.openAll(ctx, m.target.Parents)
	defer artifact.CloseAll(parents...)
	if err != nil {
		return nil // A parent that is gone leaves the image whole.
	}
	for i, parent := range parents {
		if artifact.LineageOf(m.image).OnLaterBuild(artifact.LineageOf(parent)) {
			return fmt.Errorf("its parent %s was rolled back during the build: run again", m.target.Parents[i].ID())
		}
	}
	return nil
}
