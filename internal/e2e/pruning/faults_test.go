//go:build testbed

package pruning

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestItLooksAgainBeforeADelete(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	newTag, movedTag, indexed, rebuilt := h.plant("a", 30*day), h.plant("b", 30*day), h.plant("c", 30*day), h.plant("d", 30*day)
	doomed := h.plant("e", 30*day)
	h.put(imageOf("by hand"), "prod")
	var listings atomic.Int32
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// The plan lists the tags once and reads by GET, so either of these begins the second look.
		if (r.Method == http.MethodHead || isListing(r)) && listings.Add(1) == 2 {
			h.put(h.get(newTag), "just-now")
			h.put(h.get(movedTag), "prod")
			h.put(indexOf(cache.Meta{}, h.get(indexed)), "theirs")
			h.plant("d", 0)
		}
		next.ServeHTTP(w, r)
	})
	plan := h.prune("--older-than", "1d")
	for _, ref := range []string{newTag, movedTag, indexed, rebuilt} {
		h.stays(plan, ref, "since the plan was made")
		h.whole(ref)
	}
	h.gone(doomed)
}

func TestASecondRunFinishesAnInterruptedOne(t *testing.T) {
	t.Parallel()
	registry := testbed.StartRegistry(t)
	for allowed := range int32(3) {
		h := hostedAt(t, registry, fmt.Sprint("after", allowed), "")
		meta := metaOf("index", 30*day)
		index := cache.Combine([]*cache.Image{imageOf("amd64"), imageOf("arm64")}).Annotated(meta)
		ref := h.put(index, keyTag(meta))
		var deletes atomic.Int32
		reached := make(chan struct{})
		h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodDelete && deletes.Add(1) == allowed+1 {
				close(reached)
				<-r.Context().Done()
				return
			}
			next.ServeHTTP(w, r)
		})
		first := h.Start("imgkey", "prune", "--remote", "--yes", "--older-than", "1d")
		ended := make(chan testbed.Result)
		go func() { ended <- first.Result() }()
		select {
		case <-reached:
			testbed.Check(t, first.Process.Kill())
			<-ended
		case result := <-ended:
			t.Fatalf("it ended before delete %d: %s", allowed+1, result.Stderr)
		}
		for _, tag := range h.tags() {
			h.whole(h.ref(tag))
		}
		h.prune("--older-than", "1d")
		h.gone(ref, h.byDigest(index.Children[0]), h.byDigest(index.Children[1]))
		if tags := h.tags(); len(tags) > 0 {
			t.Errorf("killed after %d deletes, the second run leaves %q", allowed, tags)
		}
	}
}

// failDeletesHalfway has the registry fail so many deletes of each manifest, once it has removed that but not its tags.
func (h hosted) failDeletesHalfway(times int) {
	var mu sync.Mutex
	deletes := map[string]int{}
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		defer mu.Unlock()
		if r.Method == http.MethodDelete && deletes[r.URL.Path] < times {
			deletes[r.URL.Path]++
			h.registry.MidTagWrite(h.t)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func TestNoTagOutlivesADeleteThatFailsHalfway(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	meta := metaOf("index", 30*day)
	index := cache.Combine([]*cache.Image{imageOf("amd64"), imageOf("arm64")}).Annotated(meta)
	h.put(index, keyTag(meta))
	h.plant("image", 30*day, "last")
	h.failDeletesHalfway(1)
	h.prune("--older-than", "1d")
	h.gone(h.byDigest(index), h.byDigest(index.Children[0]), h.byDigest(index.Children[1]))
	if tags := h.tags(); len(tags) > 0 {
		t.Errorf("these tags are left: %q", tags)
	}
}

func TestADeleteThatAlwaysFailsHalfwayLeavesTheImageForTheNextRun(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	ref := h.plant("a", 30*day)
	h.failDeletesHalfway(math.MaxInt32)
	h.Imgkey("prune", "--remote", "--yes", "--older-than", "1d", "--timeout", "5s").Exits(4, "deleting")
	h.whole(ref)
	h.proxy.Inject(nil)
	h.prune("--older-than", "1d")
	if tags := h.tags(); len(tags) > 0 {
		t.Errorf("these tags are left: %q", tags)
	}
}

// page answers a listing with two tags at a time, as registries do with fifty or a thousand.
func (h hosted) page(w http.ResponseWriter, r *http.Request) {
	tags := slices.DeleteFunc(h.tags(), func(tag string) bool { return tag <= r.URL.Query().Get("last") })
	if len(tags) > 2 {
		tags = tags[:2]
		w.Header().Set("Link", fmt.Sprintf(`<%s?n=2&last=%s>; rel="next"`, r.URL.Path, tags[1]))
	}
	testbed.Must(0, json.NewEncoder(w).Encode(map[string]any{"tags": tags}))
}

func TestListings(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "")
	var refs []string
	for i := range 5 {
		refs = append(refs, h.plant(strconv.Itoa(i), 30*day))
	}
	shipped := h.plant("shipped", 30*day, "z-on-the-last-page")
	for _, fault := range []struct {
		suffix string
		status int
	}{{"/tags/list", http.StatusForbidden}, {"/tags/list", http.StatusNotFound}, {"z-on-the-last-page", http.StatusForbidden}} {
		h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case strings.HasSuffix(r.URL.Path, fault.suffix) && (!isListing(r) || r.URL.Query().Has("last")):
				w.WriteHeader(fault.status)
			case isListing(r):
				h.page(w, r)
			default:
				next.ServeHTTP(w, r)
			}
		})
		h.Imgkey("prune", "--remote", "--yes", "--older-than", "1d").Exits(4)
		h.whole(refs...)
	}

	var deletes atomic.Int32
	h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch {
		case isListing(r):
			h.page(w, r)
		case r.Method == http.MethodDelete && deletes.Add(1) == 2:
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			next.ServeHTTP(w, r)
		}
	})
	h.prune("--older-than", "1d")
	h.gone(refs...)
	h.whole(shipped)
}

func TestDeletesAreForbidden(t *testing.T) {
	t.Parallel()
	h := newHosted(t, "", "REGISTRY_STORAGE_DELETE_ENABLED=false")
	ref := h.plant("a", 30*day)
	prune := []string{"prune", "--remote", "--yes", "--older-than", "1d"}
	h.Imgkey(prune...).Exits(4, "REGISTRY_STORAGE_DELETE_ENABLED=true")
	for status, advice := range map[int]string{http.StatusForbidden: "delete permission", http.StatusNotFound: "still there"} {
		h.proxy.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodDelete {
				w.WriteHeader(status)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		h.Imgkey(prune...).Exits(4, advice)
	}
	h.whole(ref)
}
