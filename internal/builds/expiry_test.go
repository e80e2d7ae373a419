package builds_test

import (
	"testing"
	"time"

	"orchestrator/internal/aggregate"
	"orchestrator/internal/builds"
	"orchestrator/internal/event"
	"orchestrator/internal/eventlog"
	"orchestrator/internal/logtest"
	rt "orchestrator/internal/registry/registrytest"
)

func TestExpiryKeepsSharedBlobsAndUnfinishedRuns(t *testing.T) {
	log := logtest.Open(t)
	c := start(t, log)
	c.Do("builds.report", rt.In{"slug": "b", "type": "x.y", "artifacts": rt.In{"log": "same", "junit": "old"}})
	var repo string
	for _, h := range c.service.Store().Heads {
		repo = h.Summary.Repo
	}
	advance := func(e builds.Entry) {
		rt.Equal(t, c.service.Advance(t.Context(), repo, "run", func(builds.Run) (builds.Advance, error) {
			return builds.Advance{Ticket: "T-1", Entries: []builds.Entry{e}}, nil
		}), nil)
	}
	advance(builds.Entry{Type: builds.TypeCreated, Artifacts: map[string]string{"log": "step"}})
	cutoff := time.Now().Add(time.Millisecond)
	<-time.After(time.Until(cutoff))
	c.Do("builds.report", rt.In{"slug": "b", "type": "x.y", "artifacts": rt.In{"log": "same"}})
	rt.Equal(t, c.service.ExpireArtifacts(t.Context(), cutoff), nil)

	c = start(t, log)
	rt.Equal(t, c.service.ExpireArtifacts(t.Context(), cutoff), nil)
	rt.Equal(t, c.service.Store().Cached(), 0)
	c.Fails("builds.artifact", rt.In{"slug": "b", "rev": 1}, 404, "expired")
	rt.Equal(t, *rt.Get[builds.ArtifactResult](c.Client, "builds.artifact", rt.In{"slug": "b"}).Content, "same")
	c.Do("builds.artifact", rt.In{"slug": "run"})
	if _, err := log.ReadBlob(t.Context(), c.service.Store().Name(builds.ID(repo, "b")), eventlog.BlobOf([]byte("old")), 0, 3); err == nil {
		t.Error("the bytes are still stored")
	}
	c.Do("builds.report", rt.In{"slug": "b", "type": "x.y", "artifacts": rt.In{"junit": "old"}})
	rt.Equal(t, *rt.Get[builds.ArtifactResult](c.Client, "builds.artifact", rt.In{"slug": "b", "kind": "junit"}).Content, "old")

	advance(builds.Entry{Type: builds.TypeCompleted})
	rt.Equal(t, c.service.ExpireArtifacts(t.Context(), cutoff), nil)
	c.Fails("builds.artifact", rt.In{"slug": "run"}, 404, "expired")
}

func TestAnExpiryThatWasCutShortIsNoDamageAndEndsAtTheNextSweep(t *testing.T) {
	log, ctx := logtest.Open(t), t.Context()
	c := start(t, log)
	c.Do("builds.report", rt.In{"slug": "b", "type": "x.y", "artifacts": rt.In{"log": "again", "junit": "old"}})
	var id string
	for id = range c.service.Store().Heads {
		break
	}
	rt.Equal(t, c.service.Store().Update(ctx, id, func(tx *aggregate.Tx[*builds.Build]) error {
		tx.Emit(event.Daemon, &builds.Expired{Before: tx.Now.Add(time.Millisecond)})
		return nil
	}), nil)

	c = start(t, log)
	c.Fails("builds.artifact", rt.In{"slug": "b", "kind": "junit"}, 404, "expired")
	c.Do("builds.report", rt.In{"slug": "b", "type": "x.y", "artifacts": rt.In{"log": "again"}})
	rt.Equal(t, c.service.ExpireArtifacts(ctx, time.Now().Add(-time.Hour)), nil)
	if _, err := log.ReadBlob(ctx, c.service.Store().Name(id), eventlog.BlobOf([]byte("old")), 0, 3); err == nil {
		t.Error("the bytes are still stored")
	}
	rt.Equal(t, *rt.Get[builds.ArtifactResult](c.Client, "builds.artifact", rt.In{"slug": "b"}).Content, "again")
}
