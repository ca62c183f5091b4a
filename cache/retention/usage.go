package retention

// usage counts the references to each part, to tell what deleting an item frees.
type usage struct {
	refs    map[string]int // from all items
	ownRefs map[string]int // from the items that are not foreign
	ownSize int64          // of the parts that have such a reference
}

func newUsage(items []Item) *usage {
	u := &usage{refs: map[string]int{}, ownRefs: map[string]int{}}
	for _, item := range items {
		u.add(item)
	}
	return u
}

func (u *usage) add(item Item) {
	for part, size := range item.Parts {
		u.refs[part]++
		if item.Foreign {
			continue
		}
		u.ownRefs[part]++
		if u.ownRefs[part] == 1 {
			u.ownSize += size
		}
	}
}

// release drops the references of an item that is not foreign, and returns the bytes that this frees.
func (u *usage) release(item Item) int64 {
	var freed int64
	for part, size := range item.Parts {
		u.refs[part]--
		if u.refs[part] == 0 {
			freed += size
		}
		u.ownRefs[part]--
		if u.ownRefs[part] == 0 {
			u.ownSize -= size
		}
	}
	return freed
}

// Exclusive returns for each item the bytes that deleting it alone would free.
func Exclusive(items []Item) []int64 {
	u := newUsage(items)
	sizes := make([]int64, len(items))
	for i, item := range items {
		for part, size := range item.Parts {
			if u.refs[part] == 1 {
				sizes[i] += size
			}
		}
	}
	return sizes
}
