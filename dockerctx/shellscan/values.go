package shellscan

import (
	"slices"
	"strings"
)

// values is the set of strings that a word may expand to.
type values []string

// These private-use characters stand for text that is known only when the script runs.
const (
	anything  = "\uE000"
	imageName = "\uE001" // the script's first argument, or something made from it
)

// These bound a word that is made of many variables. Past either limit, it stands for anything.
const (
	maxValues = 256
	maxLength = 4096
)

func isKnown(value string) bool {
	return !strings.ContainsAny(value, anything+imageName)
}

// absolutePath returns a path of the tree as the script sees it.
func absolutePath(name string) values {
	return values{"/" + name}
}

// setOf sorts a list in place, and drops its duplicates.
func setOf(list []string) values {
	slices.Sort(list)
	list = slices.Compact(list)
	if len(list) > maxValues {
		return values{anything}
	}
	return list
}

func union(a, b values) values {
	return setOf(slices.Concat(a, b))
}

// transform returns the set of the results of f for each value.
func (v values) transform(f func(string) string) values {
	var results []string
	for _, value := range v {
		result := f(value)
		if len(result) > maxLength {
			result = anything
		}
		results = append(results, result)
	}
	return setOf(results)
}

// is reports whether text is the only value.
func (v values) is(text string) bool {
	return len(v) == 1 && v[0] == text
}

// isExact reports whether there is only one value, and all of it is known.
func (v values) isExact() bool {
	return len(v) == 1 && isKnown(v[0])
}

// literal returns the value if it is exact, or else "".
func (v values) literal() string {
	if !v.isExact() {
		return ""
	}
	return v[0]
}

// mayContain reports whether one of the values contains text.
func (v values) mayContain(text string) bool {
	return slices.ContainsFunc(v, func(value string) bool {
		return strings.Contains(value, text)
	})
}

// globs returns the values with a wildcard for each unknown part.
func (v values) globs() values {
	return v.transform(strings.NewReplacer(anything, "*", imageName, "*").Replace)
}

// derivedFrom returns what stands for the result of some computation on v.
func derivedFrom(v values) values {
	if v.mayContain(imageName) {
		return values{imageName}
	}
	return values{anything}
}
