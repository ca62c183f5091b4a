from . import codecs


def through(codec):
    def convert(image):
        if not getattr(codecs, codec)():
            raise RuntimeError(f"torchvision not compiled with lib{codec} support")
        return image

    return convert


encode_jpeg = decode_jpeg = through("jpeg")
encode_png = decode_png = through("png")
