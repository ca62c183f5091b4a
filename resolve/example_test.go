package resolve_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/imgkey/imgkey/resolve"
)

// The first call builds the image, and the second finds it.
func Example() {
	cache, err := os.MkdirTemp("", "imgkey")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(cache)

	ctx := context.Background()
	resolver, err := resolve.Open(ctx, resolve.Options{Dir: "../testdata/quickstart", CacheDir: cache})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer resolver.Close()

	for range 2 {
		results, err := resolver.Resolve(ctx, resolve.Request{Images: []string{"quickstart"}})
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(results[0].Status, results[0].Ref)
	}
	// Output:
	// built localhost/quickstart:key-af112c621dff97d8599e23d669fbf7c103231e56
	// hit localhost/quickstart:key-af112c621dff97d8599e23d669fbf7c103231e56
}
