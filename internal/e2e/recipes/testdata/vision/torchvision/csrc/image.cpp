#include <cstdio>

#if JPEG_FOUND
#include <jpeglib.h>
extern "C" int jpeg() {
  jpeg_error_mgr errors;
  return jpeg_std_error(&errors) != nullptr;
}
#else
extern "C" int jpeg() { return 0; }
#endif

#if PNG_FOUND
#include <png.h>
extern "C" int png() { return png_access_version_number() > 0; }
#else
extern "C" int png() { return 0; }
#endif
