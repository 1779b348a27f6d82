/** A tab's init script. All its volunteers get one GPU device, which none can destroy, so that it can hold a crowd. */
export const sharedDevice = `{
  const request = GPUAdapter.prototype.requestDevice;
  let device;
  GPUAdapter.prototype.requestDevice = function (descriptor) {
    device ??= request.call(this, descriptor);
    return device;
  };
  GPUDevice.prototype.destroy = () => {};
}`;
