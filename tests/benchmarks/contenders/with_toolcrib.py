from toolcrib import Toolbox


def schemas(functions):
    return Toolbox(functions).schemas("openai")


def caller(function):
    call, name = Toolbox([function]).call, function.__name__
    return lambda text: call(name, text).text


def async_caller(function):
    acall, name = Toolbox([function]).acall, function.__name__

    async def call(text):
        return (await acall(name, text)).text

    return call
