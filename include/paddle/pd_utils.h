#pragma once

#include "pd_types.h"

PADDLE_CAPI_EXPORT void PD_OneDimArrayInt32Destroy(__pd_take PD_OneDimArrayInt32* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayInt64Destroy(__pd_take PD_OneDimArrayInt64* array);
PADDLE_CAPI_EXPORT void PD_OneDimArraySizeDestroy(__pd_take PD_OneDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_TwoDimArraySizeDestroy(__pd_take PD_TwoDimArraySize* array);
PADDLE_CAPI_EXPORT void PD_OneDimArrayCstrDestroy(__pd_take PD_OneDimArrayCstr* array);
PADDLE_CAPI_EXPORT void PD_CstrDestroy(__pd_take PD_Cstr* text);
PADDLE_CAPI_EXPORT void PD_IOInfoDestroy(__pd_take PD_IOInfo* info);
PADDLE_CAPI_EXPORT void PD_IOInfosDestroy(__pd_take PD_IOInfos* infos);

/* Not in Paddle. The message of the last call that failed on this thread, or "" if none has. */
PADDLE_CAPI_EXPORT const char* PD_GetLastError(void);
