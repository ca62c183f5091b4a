package fault

import (
	"regexp"
	"sync"
)

// userInfo matches a URL from the end of its scheme to the end of its credentials.
var userInfo = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`://[^/\s]*@`)
})

// Redact removes the credentials from every URL in text.
func Redact(text string) string {
	return userInfo().ReplaceAllString(text, "://")
}
