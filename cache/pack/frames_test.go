package pack

import (
	"bytes"
	"io"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/imgkey/imgkey/cache"
	"github.com/imgkey/imgkey/internal/testbed"
)

func TestFramesGiveTheSameBytesOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, size := range []int{1, frameSize, 3*frameSize + 1} {
		plain := make([]byte, size)
		testbed.Must(rand.NewChaCha8([32]byte{}).Read(plain[:min(size, 1000)]))
		plain[size-1] = 7
		var packed [2]bytes.Buffer
		for i, cores := range []int{1, 4} {
			runtime.GOMAXPROCS(cores)
			w := newFrameWriter(&packed[i])
			testbed.Must(w.Write(plain))
			testbed.Check(t, w.Close())
		}
		content := testbed.Must(cache.BytesBlob(types.OCILayerZStd, packed[0].Bytes()).Uncompressed(t.Context()))
		if !bytes.Equal(testbed.Must(io.ReadAll(content)), plain) || !bytes.Equal(packed[0].Bytes(), packed[1].Bytes()) {
			t.Errorf("%d bytes do not come back, or not from the same frames", size)
		}
		content.Close()
	}
}
